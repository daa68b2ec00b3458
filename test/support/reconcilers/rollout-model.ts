// A fleet for the rollout's property test. It knows what really happened in each cluster, whatever the binding saw.
import { historyAnnotation, readyHistoryOf } from '../../../lib/reconcilers/resource-binding/last-ready.ts';
import { immediateFieldsFor, placementsOf } from '../../../lib/reconcilers/resource-binding/placement.ts';
import { rollUp } from '../../../lib/reconcilers/resource-binding/roll-up.ts';
import { statusAt, templateOf } from './works.ts';

/** What a spec puts in its cluster. The model says this in its own words, so that it can catch `contentOf` out. */
export const contentIn = ({ manifests, serviceAccountName }) => `${manifests[0].data.version} as ${serviceAccountName}`;
export const writes = ({ suspend, applyStrategy }) => !suspend && applyStrategy.type === 'Apply';

export class Fleet {
  /** By name: `work`, its `state`, the cluster's own `trouble`, and each content at which it `wasReady`, latest last. */
  clusters = new Map();
  order = [];
  maxUnavailable;
  template;
  /** The contents that never become ready. */
  bad = new Set();
  #status = undefined;
  #uids = 0;

  constructor(size, maxUnavailable) {
    this.maxUnavailable = maxUnavailable;
    this.edit('v0');
    for (let n = 0; n < size; n++) this.add(n);
  }

  edit(version, fields = {}) {
    this.template = templateOf(version, fields);
  }

  add(index) {
    const name = `c${this.clusters.size}`;
    this.clusters.set(name, { name, wasReady: [], unseen: false, recordIsComplete: true });
    this.order.splice(index, 0, name);
  }

  /** The cluster's Work is reconciled. With `state`, it gets only so far. */
  report(cluster, state?) {
    const { work } = cluster;
    if (!work) return;
    if (work.metadata.deletionTimestamp) {
      if (!cluster.trouble) Object.assign(cluster, { work: undefined, wasReady: [], unseen: false });
      return;
    }
    const content = contentIn(work.spec);
    // A Work that writes nothing calls itself ready, whatever its content.
    cluster.state = writes(work.spec)
      ? (state ?? cluster.trouble ?? (this.bad.has(content) ? 'down' : 'ready'))
      : 'ready';
    work.status = statusAt(work.metadata.generation, cluster.state);
    if (cluster.state === 'ready' && writes(work.spec)) {
      if (cluster.wasReady.at(-1) !== content) cluster.unseen = true;
      cluster.wasReady = [...cluster.wasReady.filter((each) => each !== content), content];
    } else if (cluster.unseen) cluster.recordIsComplete = false;
  }

  /** As the first release leaves them, or a restored hub leaves the status. */
  forget(annotationsToo) {
    this.#status = undefined;
    for (const cluster of this.clusters.values()) {
      cluster.recordIsComplete = false;
      if (annotationsToo && cluster.work) cluster.work.metadata.annotations = {};
    }
  }

  /** One reconcile of the binding. `check` sees the step before it is taken. It crashes after `crashAfter` writes. */
  pass(decide, check, crashAfter = Number.POSITIVE_INFINITY) {
    const { template, maxUnavailable } = this;
    const wishes = this.order.map((cluster) => ({ cluster, spec: { ...template, cluster } }));
    const seenReady = new Set<string>(this.#status?.clusters.flatMap(({ lastReady }) => lastReady ?? []));
    const place = () =>
      placementsOf(
        wishes,
        [...this.clusters.values()].flatMap(({ work }) => work ?? []),
        seenReady,
      );
    const placements = place();
    const step = decide(placements, { template, maxUnavailable, mayChange: true, mayRemove: true });
    check(this, step);

    let written = 0;
    for (const { cluster: name, spec, work, wasReady } of placements) {
      const cluster = this.clusters.get(name);
      const restraints = Object.entries(work ? immediateFieldsFor(template, work) : {});
      const restrained = restraints.some(
        ([field, value]) => JSON.stringify(work.spec[field]) !== JSON.stringify(value),
      );
      const [changed, removed] = [step.change.includes(name), step.remove.includes(name)];
      if (!changed && !restrained && !removed) continue;
      if (written++ >= crashAfter) return;
      const { uid = `uid-${this.#uids++}`, generation = 0, ...rest } = work?.metadata ?? {};
      const metadata = {
        ...rest,
        uid,
        generation: generation + 1,
        ...((changed || wasReady) && {
          annotations: historyAnnotation(work ? readyHistoryOf({ work, wasReady }) : []),
        }),
        ...(removed && { deletionTimestamp: '2030-01-01T00:00:00Z' }),
      };
      cluster.work = { ...work, metadata, spec: changed ? spec : { ...work.spec, ...Object.fromEntries(restraints) } };
      Object.assign(cluster, { state: 'unobserved', unseen: false });
    }
    if (Number.isFinite(crashAfter)) return;
    this.#status = rollUp(place());
    for (const cluster of this.clusters.values()) cluster.unseen = false;
  }
}

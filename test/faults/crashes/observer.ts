// One namespace as a run sees it: whether Kubernetes has finished reacting, whom that wakes, and what is there.
import { outlineOf } from '../../../lib/core/outline.ts';
import { eventSourcesOf, keysToReconcile, References } from '../../../lib/events/rules.ts';
import { until } from '../../../lib/local/until.ts';
import { requestFor } from '../../../lib/queue/message.ts';

/** By kind: whether its controller and the stand-in kubelet have nothing more to do. */
const AT_REST = {
  Deployment: ({ metadata, spec, status }) =>
    !metadata.deletionTimestamp &&
    status.observedGeneration === metadata.generation &&
    [status.replicas, status.updatedReplicas, status.availableReplicas].every((count) => count === spec.replicas),
  Job: ({ metadata, spec, status }) =>
    !metadata.deletionTimestamp &&
    (JSON.stringify(spec).includes('after=never')
      ? status.ready === 1
      : status.conditions?.some(({ type }) => ['Complete', 'Failed'].includes(type))),
};

/** Two are versions. The count of recent corrections to drift runs out during the wait for a redelivery. */
const UNSTABLE = ['resourceVersion', 'ticket', 'corrections'];

export class Scene {
  /** As last seen, by `Kind/name`. */
  objects = {};
  #kube;
  #namespace;
  #kinds;
  #seen;
  #references = new References();

  constructor(kube, namespace, { reconcilers, kinds }) {
    this.#kube = kube;
    this.#namespace = namespace;
    this.#kinds = [...reconcilers.map(({ resource }) => resource), ...kinds];
    const sources = eventSourcesOf(reconcilers.map(outlineOf), { cluster: 'hub', hub: 'hub' });
    this.#seen = new Map(sources.map((source) => [source, {}]));
  }

  /**
   * Waits for rest, and resolves to what the forwarder's rules make of all changes since the last look. So each run
   * meets the same states, where a watch would show whatever Kubernetes had got to.
   */
  async look() {
    const atRest = async () => {
      const lists = await Promise.all(this.#kinds.map((kind) => this.#kube.list(kind, { namespace: this.#namespace })));
      const busy = lists.flat().find((object) => AT_REST[object.kind] && !AT_REST[object.kind](object));
      if (busy) throw new Error(JSON.stringify(busy));
      return lists.flat().filter(({ metadata }) => metadata.name !== 'kube-root-ca.crt');
    };
    const objects = await until('Kubernetes to come to rest', atRest);
    this.objects = Object.fromEntries(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));

    const wakes = [...this.#seen].flatMap(([source, before]) => {
      const own = objects.filter(({ kind }) => kind === source.kind.kind);
      const after = Object.fromEntries(own.map(({ metadata }) => [metadata.name, source.observe(metadata)]));
      this.#seen.set(source, after);
      return Object.keys({ ...before, ...after })
        .flatMap((name) => [
          ...keysToReconcile(before[name], after[name]),
          ...this.#references.observe(before[name], after[name]),
        ])
        .map((key) => requestFor(key, source.cause));
    });
    return [...new Map(wakes.map((wake) => [`${wake.reconciler}/${wake.name}`, wake])).values()];
  }

  /** Without what differs between any two runs: the namespace, times, uids, and names that are made from them. */
  plain = (text) =>
    text
      .replaceAll(this.#namespace, 'NAMESPACE')
      .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, 'TIME')
      .replace(/\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/g, 'UID')
      .replace(/\b[\da-f]{8,}\b/g, 'HASH');

  /** Every object in full, but for versions and the order of its managers. Two that differ only by hash both show. */
  snapshot() {
    const tidy = (key, value) => {
      if (UNSTABLE.includes(key)) return undefined;
      if (key !== 'managedFields') return value;
      return value.map(({ manager, operation, subresource = '' }) => `${manager} ${operation} ${subresource}`).sort();
    };
    const objects = JSON.parse(this.plain(JSON.stringify(Object.values(this.objects), tidy)));
    return { ...Object.groupBy(objects, ({ kind, metadata }) => `${kind}/${metadata.name}`) };
  }
}

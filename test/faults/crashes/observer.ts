// Observes a run's namespace. It waits until Kubernetes has finished reacting, works out the
// reconcile requests that the forwarder would send, and takes snapshots for comparing runs.
import { outlineOf } from '../../../lib/core/outline.ts';
import { References } from '../../../lib/events/references.ts';
import { eventSourcesOf, keysToReconcile } from '../../../lib/events/rules.ts';
import { until } from '../../../lib/local/until.ts';
import { requestFor } from '../../../lib/queue/message.ts';

/** By kind: whether its controller and the stand-in kubelet have nothing more to do. */
const IS_SETTLED = {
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

/**
 * Fields that differ between runs. A `ticket` is a resource version too. `corrections` counts
 * recent corrections of drift, and expires while the clock skips to a redelivery.
 */
const UNSTABLE_FIELDS = ['resourceVersion', 'ticket', 'corrections'];

export class NamespaceObserver {
  /** As last seen, by `Kind/name`. */
  objects = {};
  #kube;
  #namespace;
  #kinds;
  #isSettled;
  #seen;
  #references = new References();

  constructor(kube, namespace, { reconcilers, kinds, isSettled }) {
    this.#isSettled = { ...IS_SETTLED, ...isSettled };
    this.#kube = kube;
    this.#namespace = namespace;
    this.#kinds = [...reconcilers.map(({ resource }) => resource), ...kinds];
    const sources = eventSourcesOf(reconcilers.map(outlineOf), { cluster: 'hub', hub: 'hub' });
    this.#seen = new Map(sources.map((source) => [source, {}]));
  }

  /**
   * Waits until Kubernetes has settled, and resolves to the requests that the forwarder's rules
   * give for all changes since the last call. Every run thus sees the same states, whereas a watch
   * would show whichever intermediate state Kubernetes had reached.
   */
  async observe() {
    const listIfSettled = async () => {
      const lists = await Promise.all(this.#kinds.map((kind) => this.#kube.list(kind, { namespace: this.#namespace })));
      const busy = lists
        .flat()
        .find((object) => this.#isSettled[object.kind] && !this.#isSettled[object.kind](object, lists.flat()));
      if (busy) throw new Error(JSON.stringify(busy));
      return lists.flat().filter(({ metadata }) => metadata.name !== 'kube-root-ca.crt');
    };
    const objects = await until('Kubernetes to settle', listIfSettled);
    this.objects = Object.fromEntries(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));

    const requests = [...this.#seen].flatMap(([source, before]) => {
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
    return [...new Map(requests.map((request) => [`${request.reconciler}/${request.name}`, request])).values()];
  }

  /** Replaces what differs between any two runs: the namespace, times, uids, their hashes and random names. */
  normalize = (text) =>
    text
      .replaceAll(this.#namespace, 'NAMESPACE')
      .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, 'TIME')
      .replace(/\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/g, 'UID')
      .replace(/\b[\da-f]{8,}\b/g, 'HASH')
      .replace(/(HASH|kube-api-access)-[\da-z]{5}\b/g, '$1-RANDOM');

  /**
   * Every object, normalized, without its unstable fields, and with its field managers sorted.
   * Objects whose names differ only by a hash are listed together under one key.
   */
  snapshot() {
    const tidy = (key, value) => {
      if (UNSTABLE_FIELDS.includes(key)) return undefined;
      if (key !== 'managedFields') return value;
      return value.map(({ manager, operation, subresource = '' }) => `${manager} ${operation} ${subresource}`).sort();
    };
    const objects = JSON.parse(this.normalize(JSON.stringify(Object.values(this.objects), tidy)));
    return { ...Object.groupBy(objects, ({ kind, metadata }) => `${kind}/${metadata.name}`) };
  }
}

import type { Key } from '../api/key.ts';
import type { LiveMetadata } from '../api/object.ts';
import { selectorText } from '../api/values/labels.ts';
import { References } from '../events/references.ts';
import { type EventSource, keysToReconcile, type Observation } from '../events/rules.ts';
import type { Cluster } from '../kube/cluster.ts';
import { listIfServed } from '../kube/reconciled-keys.ts';
import { type ReconcileRequest, requestFor } from '../queue/message.ts';
import type { TestScope } from './scope.ts';

/**
 * Finds changes by the forwarder's rules, but by comparing lists instead of watching. A list shows
 * every write that has completed, so it can prove that nothing has changed. With a watch, a test
 * could only wait and hope.
 */
export class ChangeDetector {
  readonly #cluster: Cluster;
  readonly #references = new References();
  readonly #seen: Map<EventSource, Map<string, Observation>>;

  constructor(cluster: Cluster, sources: readonly EventSource[]) {
    this.#cluster = cluster;
    this.#seen = new Map(sources.map((source) => [source, new Map()]));
  }

  /**
   * Returns the reconcile requests for one test's objects, for all that has changed since the
   * last call. `newest` is the latest creation or deletion timestamp among those objects, which the
   * test's clock must not lag behind.
   */
  async poll(scope: TestScope): Promise<{ requests: ReconcileRequest[]; newest: number }> {
    const timestamps: (string | undefined)[] = [];
    const requests = [...this.#seen].map(async ([source, before]) => {
      const objects = await this.#list(source);
      const own = source.cause === 'change' ? objects.filter((each) => scope.has(each)) : [];
      timestamps.push(...own.map((each) => each.deletionTimestamp ?? each.creationTimestamp));
      const after = new Map(objects.map((each) => [`${each.namespace}/${each.name}`, source.observe(each)]));
      this.#seen.set(source, after);
      return [...new Set([...before.keys(), ...after.keys()])]
        .flatMap((id): Key[] => this.#keysAffectedBy(before.get(id), after.get(id)))
        .map((key) => requestFor(key, source.cause));
    });
    return {
      requests: (await Promise.all(requests)).flat().filter((request) => request.related || scope.has(request)),
      newest: timestamps.reduce((newest, stamp) => Math.max(newest, Date.parse(stamp ?? '') || 0), 0),
    };
  }

  #keysAffectedBy(before: Observation | undefined, after: Observation | undefined): Key[] {
    return [...keysToReconcile(before, after), ...this.#references.observe(before, after)];
  }

  async #list({ kind, select }: EventSource): Promise<LiveMetadata[]> {
    const labelSelector = selectorText(select.labels);
    const pages = listIfServed(this.#cluster, kind, labelSelector, AbortSignal.timeout(60_000));
    return (await Array.fromAsync(pages)).flat();
  }
}

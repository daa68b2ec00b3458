import type { Key } from '../api/key.ts';
import type { LiveMetadata } from '../api/object.ts';
import { type EventSource, keysToReconcile, type Observation, References } from '../events/rules.ts';
import { listMetadataPages } from '../kube/client/pages.ts';
import type { Cluster } from '../kube/cluster.ts';
import { type ReconcileRequest, requestFor } from '../queue/message.ts';

/**
 * The forwarder's rules, applied to lists where the forwarder has watches. A list shows every write that has been
 * answered, so "nothing has changed" is a fact here, where a watch could only be waited on.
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
   * The wakes of one namespace's objects for all that has changed since the last call, and the latest time at which the
   * API server has created or deleted one of them.
   */
  async poll(namespace: string): Promise<{ wakes: ReconcileRequest[]; newest: number }> {
    const stamps: (string | undefined)[] = [];
    const wakes = [...this.#seen].map(async ([source, before]) => {
      const objects = await this.#list(source);
      const own = source.cause === 'change' ? objects.filter((each) => each.namespace === namespace) : [];
      stamps.push(...own.map((each) => each.deletionTimestamp ?? each.creationTimestamp));
      const after = new Map(objects.map((each) => [`${each.namespace}/${each.name}`, source.observe(each)]));
      this.#seen.set(source, after);
      return [...new Set([...before.keys(), ...after.keys()])]
        .flatMap((id): Key[] => this.#wokenBy(before.get(id), after.get(id)))
        .map((key) => requestFor(key, source.cause));
    });
    return {
      wakes: (await Promise.all(wakes)).flat().filter((wake) => wake.namespace === namespace),
      newest: stamps.reduce((newest, stamp) => Math.max(newest, Date.parse(stamp ?? '') || 0), 0),
    };
  }

  #wokenBy(before: Observation | undefined, after: Observation | undefined): Key[] {
    return [...keysToReconcile(before, after), ...this.#references.observe(before, after)];
  }

  async #list({ kind, labelSelector }: EventSource): Promise<LiveMetadata[]> {
    const signal = AbortSignal.timeout(60_000);
    try {
      const pages = await Array.fromAsync(listMetadataPages(this.#cluster.connection, kind, { labelSelector }, signal));
      return pages.flatMap(({ items }) => items.map(({ metadata }) => metadata));
    } catch (error) {
      if (await this.#cluster.provesUnserved(error, kind, signal)) return [];
      throw error;
    }
  }
}

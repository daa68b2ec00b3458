import type { Child, ChildRef, Children } from '../../api/context.ts';
import { ApiError } from '../../api/errors.ts';
import type { Kube, Selector } from '../../api/kube.ts';
import { type Kind, type Live, type LiveMetadata, resourceName, titleOf } from '../../api/object.ts';
import { compareText } from '../../api/values/text.ts';
import { childrenFinalizer, clustersWithChildren } from '../../core/selection.ts';
import type { Cluster } from '../../kube/cluster.ts';
import {
  type ChildPlace,
  farSelector,
  isChildOf,
  isNear,
  nearLabels,
  nearSelector,
  placeOf,
  placeText,
  requireOwned,
  straySelectors,
  tiedTo,
} from './child-place.ts';
import { InterruptedError } from './interruption.ts';
import type { ReconciledObject } from './read-object.ts';
import { type ReconcileRun, scopeOf } from './run.ts';
import { reachableCluster } from './target.ts';

/**
 * The children of one attempt's object, which are near or far as `child-place.ts` explains.
 *
 * Guarantees that the owner has a cluster's finalizer before its first far child is written there,
 * and until its last one has been deleted. So those finalizers always say where to look.
 */
export class ChildSet {
  readonly #run: ReconcileRun;
  readonly #reconciled: ReconciledObject;
  /** The children that this attempt has applied or fetched, which `prune` keeps. */
  readonly #wanted = new Set<string>();

  constructor(run: ReconcileRun, reconciled: ReconciledObject) {
    this.#run = run;
    this.#reconciled = reconciled;
  }

  /** What the reconciler is given. Its functions work when they are taken off it. */
  get api(): Children {
    return {
      apply: (kind, child) => this.#apply(kind, child),
      get: (kind, child) => this.#get(kind, child),
      list: (kind, { cluster = this.#run.key.cluster } = {}) =>
        this.#list(kind, cluster, true, (kube, selector) => kube.list(kind, selector)),
      prune: () => this.#deleteAllBut(this.#wanted, true),
      delete: async (kind, child) => {
        const live = await this.#get(kind, child);
        const { cluster } = this.#placeOf(kind, child);
        if (live) await this.#kubeFor(cluster).delete(kind, live.metadata, { uid: live.metadata.uid });
      },
    };
  }

  /** For an owner that is leaving. If it is being deleted, its near children are left to the garbage collector. */
  deleteAll(): Promise<void> {
    return this.#deleteAllBut(new Set(), !this.#owner.metadata.deletionTimestamp);
  }

  get #owner(): Live<unknown> {
    return this.#reconciled.writer.object;
  }

  async #apply<Body>(kind: Kind<Body>, child: Child<Body>): Promise<Live<Body>> {
    const { key } = this.#run;
    const { name, namespace, cluster: _, labels, annotations, ...body } = child;
    const place = this.#placeOf(kind, child);
    const { cluster, ...ref } = place;
    const kube = this.#kubeFor(cluster);
    this.#wanted.add(idOf(kind, place));
    const live = await kube.get(kind, ref);
    if (live && !isChildOf(this.#owner, key, cluster, live.metadata)) {
      throw new Error(
        `${titleOf(kind.kind, ref)}${cluster === key.cluster ? '' : ` on ${cluster}`} exists and does not belong to ` +
          `${titleOf(this.#owner.kind, key)}. Delete it, or choose another name.`,
      );
    }
    if (!isNear(key, place)) await this.#addFinalizer(cluster);
    // The write names the uid that we read, or is create-only. So if somebody else creates the
    // object between our read and our write, the write fails instead of adopting it.
    const given = { ...ref, uid: live?.metadata.uid, labels, annotations };
    const metadata = tiedTo(this.#owner, key, { kind, cluster, live: live?.metadata }, given);
    return kube.apply(kind, { ...(body as Body), metadata }, { createOnly: !live });
  }

  async #get<Body>(kind: Kind<Body>, child: string | ChildRef): Promise<Live<Body> | undefined> {
    const place = this.#placeOf(kind, child);
    this.#wanted.add(idOf(kind, place));
    const live = await this.#kubeFor(place.cluster).get(kind, place);
    return live && isChildOf(this.#owner, this.#run.key, place.cluster, live.metadata) ? live : undefined;
  }

  /** The children of one kind in one cluster, by namespace and name. `read` makes one list. */
  async #list<Body, Item extends { metadata: LiveMetadata }>(
    kind: Kind<Body>,
    cluster: string,
    includingNear: boolean,
    read: (kube: Kube, selector: Selector) => Promise<Item[]>,
  ): Promise<(Item | Live<Body>)[]> {
    const { reconciler, key, deadline } = this.#run;
    requireOwned(reconciler, kind);
    const target = this.#clusterNamed(cluster);
    const found = new Map<string, Item | Live<Body>>();
    const isNewChild = (metadata: LiveMetadata): boolean =>
      (includingNear || !isNear(key, { ...metadata, cluster })) &&
      isChildOf(this.#owner, key, cluster, metadata) &&
      !found.has(placeText({ ...metadata, cluster }));
    const add = (item: Item | Live<Body> | undefined): void => {
      if (item && isNewChild(item.metadata)) found.set(placeText({ ...item.metadata, cluster }), item);
    };
    try {
      if (includingNear && cluster === key.cluster && (kind.namespaced || !key.namespace)) {
        const kube = this.#kubeFor(cluster) as Required<Kube>;
        const namespace = key.namespace || undefined;
        (await read(kube, { namespace, labelSelector: nearSelector(this.#owner) })).forEach(add);
        // These lists seldom add a child, and an up-to-date one can make the API server read the whole
        // namespace from etcd. So they come from its cache, and what they add is read again.
        for (const labelSelector of straySelectors(key)) {
          const candidates = await kube.listMetadata(kind, { namespace, labelSelector, allowStale: true });
          for (const metadata of candidates.filter(isNewChild)) add(await kube.get(kind, metadata));
        }
      }
      if (this.#farClusters().includes(cluster)) {
        (await read(this.#kubeFor(cluster), { labelSelector: farSelector(key) })).forEach(add);
      }
    } catch (error) {
      if (await target.provesUnserved(error, kind, deadline.work)) return [];
      throw error;
    }
    return [...found].sort(([a], [b]) => compareText(a, b)).map(([, item]) => item);
  }

  /** A cluster that fails does not hold up the others. Its error is thrown once they are done. */
  async #deleteAllBut(wanted: ReadonlySet<string>, includingNear: boolean): Promise<void> {
    const { key, environment, log } = this.#run;
    const emptied: string[] = [];
    const pruneCluster = async (cluster: string): Promise<void> => {
      const isReachable =
        cluster === key.cluster || (key.cluster === environment.settings.hub && environment.clusters.has(cluster));
      if (!isReachable) log.warn('Left any children in a cluster that has been retired', { detail: cluster });
      if (!isReachable || !(await this.#deleteIn(cluster, wanted, includingNear))) emptied.push(cluster);
    };
    const results = await Promise.allSettled([...new Set([key.cluster, ...this.#farClusters()])].map(pruneCluster));
    const finalizers = emptied.map((cluster) => childrenFinalizer(key.reconciler, cluster));
    await this.#reconciled.writer.removeFinalizers(this.#kubeFor(key.cluster), finalizers);
    const failure = results.find((result) => result.status === 'rejected');
    if (failure) throw failure.reason;
  }

  /** Resolves to whether any far child remains in that cluster. */
  async #deleteIn(cluster: string, wanted: ReadonlySet<string>, includingNear: boolean): Promise<boolean> {
    const { reconciler, key } = this.#run;
    let hasFar = false;
    for (const kind of reconciler.owns) {
      const readMetadata = async (kube: Kube, selector: Selector): Promise<{ metadata: LiveMetadata }[]> =>
        (await (kube as Required<Kube>).listMetadata(kind, selector)).map((metadata) => ({ metadata }));
      for (const { metadata } of await this.#list(kind, cluster, includingNear, readMetadata)) {
        const place = { ...metadata, cluster };
        if (!wanted.has(idOf(kind, place))) {
          if (!metadata.deletionTimestamp) await this.#kubeFor(cluster).delete(kind, metadata, { uid: metadata.uid });
        } else if (isNear(key, place)) await this.#label(kind, metadata);
        else hasFar = true;
      }
    }
    return hasFar;
  }

  /**
   * Gives a near child the labels that it lacks. One that is only ever fetched would otherwise stay in
   * the lists of all its neighbours. It is found without them too, so a refusal fails nothing.
   */
  async #label(kind: Kind<unknown>, metadata: LiveMetadata): Promise<void> {
    const { key, log } = this.#run;
    const labels = nearLabels(this.#owner, key, kind, metadata);
    if (Object.entries(labels).every(([label, value]) => metadata.labels?.[label] === value)) return;
    try {
      const { resourceVersion } = metadata;
      await this.#kubeFor(key.cluster).patch(kind, metadata, { metadata: { resourceVersion, labels } });
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (![404, 409].includes(error.status)) log.warn('A child could not be labelled', { detail: error.message });
    }
  }

  async #addFinalizer(cluster: string): Promise<void> {
    const { key } = this.#run;
    const finalizer = childrenFinalizer(key.reconciler, cluster);
    const result = await this.#reconciled.writer.addFinalizer(this.#kubeFor(key.cluster), finalizer);
    if (result.type !== 'written' && result.type !== 'unchanged') throw new InterruptedError(result);
  }

  #farClusters(): string[] {
    return clustersWithChildren(this.#run.key.reconciler, this.#owner.metadata);
  }

  #placeOf(kind: Kind<unknown>, child: string | ChildRef): ChildPlace {
    return placeOf(this.#run.reconciler, this.#run.key, kind, typeof child === 'string' ? { name: child } : child);
  }

  #clusterNamed(name: string): Cluster {
    const { environment, key, cluster } = this.#run;
    return name === key.cluster ? cluster : reachableCluster(environment, key, name);
  }

  /** No client is made for a cluster to which changes are paused. */
  #kubeFor(name: string): Kube {
    const cluster = this.#clusterNamed(name);
    if (this.#run.isPaused(name)) {
      throw new InterruptedError(this.#reconciled.interruptions.record({ type: 'fleetPaused', cluster: name }));
    }
    return cluster.client(scopeOf(this.#run, this.#run.deadline.work));
  }
}

function idOf(kind: Kind<unknown>, place: ChildPlace): string {
  return `${resourceName(kind)}/${placeText(place)}`;
}

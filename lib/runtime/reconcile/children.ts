import type { Child, ChildRef, Children } from '../../api/context.ts';
import { MANAGED_LABEL } from '../../api/key.ts';
import type { Kube, Selector } from '../../api/kube.ts';
import { type Kind, type Live, resourceName, titleOf } from '../../api/object.ts';
import { childrenFinalizer, clustersWithChildren } from '../../core/selection.ts';
import type { Cluster } from '../../kube/cluster.ts';
import {
  type ChildPlace,
  isChildOf,
  isNear,
  placeOf,
  placeText,
  requireOwned,
  selectorAcrossNamespaces,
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
      list: (kind, { cluster = this.#run.key.cluster } = {}) => this.#list(kind, cluster, true),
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
    const metadata = tiedTo(this.#owner, key, cluster, { ...ref, uid: live?.metadata.uid, labels, annotations });
    return kube.apply(kind, { ...(body as Body), metadata }, { createOnly: !live });
  }

  async #get<Body>(kind: Kind<Body>, child: string | ChildRef): Promise<Live<Body> | undefined> {
    const place = this.#placeOf(kind, child);
    this.#wanted.add(idOf(kind, place));
    const live = await this.#kubeFor(place.cluster).get(kind, place);
    return live && isChildOf(this.#owner, this.#run.key, place.cluster, live.metadata) ? live : undefined;
  }

  async #list<Body>(kind: Kind<Body>, cluster: string, includingNear: boolean): Promise<Live<Body>[]> {
    const { reconciler, key, deadline } = this.#run;
    requireOwned(reconciler, kind);
    const target = this.#clusterNamed(cluster);
    const hasNear = includingNear && cluster === key.cluster;
    const selectors: Selector[] = [];
    if (hasNear && key.namespace && kind.namespaced) {
      selectors.push({ namespace: key.namespace, labelSelector: `${MANAGED_LABEL}=${key.reconciler}` });
    }
    if ((hasNear && !key.namespace) || this.#farClusters().includes(cluster)) {
      selectors.push({ labelSelector: selectorAcrossNamespaces(key) });
    }
    try {
      const lists = await Promise.all(selectors.map((selector) => this.#kubeFor(cluster).list(kind, selector)));
      return lists.flat().filter(({ metadata }) => isChildOf(this.#owner, key, cluster, metadata));
    } catch (error) {
      if (await target.provesUnserved(error, kind, deadline.work)) return [];
      throw error;
    }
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
      for (const { metadata } of await this.#list(kind, cluster, includingNear)) {
        const place = { ...metadata, cluster };
        if (wanted.has(idOf(kind, place))) hasFar ||= !isNear(key, place);
        else if (!metadata.deletionTimestamp)
          await this.#kubeFor(cluster).delete(kind, metadata, { uid: metadata.uid });
      }
    }
    return hasFar;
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

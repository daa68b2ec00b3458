// This folder is the read model of a fleet: what is placed on which cluster, and how it is doing.
// It is built from the ResourceBindings, Components and Works in the hub, read with the user's own
// permissions through `connection.ts`. It contacts no member cluster, and returns plain data that the
// caller formats. Only `rollout/` and `plan/` write, to the hub.
// - `listing.ts` lists the objects, and this file pairs each with its Work in each cluster.
// - `rows.ts` says whether each is ready in each cluster, for `outrigger status`.
// - `differences.ts` says how each cluster differs from the manifests, for `outrigger diff`.
// - `rollout/` approves a revision, lists the history and restores from it.
// - `plan/` asks what a change would do.
import { ConfigError, isStatus } from '../api/errors.ts';
import { ownerOf } from '../api/key.ts';
import { controllerOf, type Kind, type Live } from '../api/object.ts';
import type { RuntimeStatus } from '../api/runtime-status.ts';
import { compareText } from '../api/values/text.ts';
import { Component } from '../reconcilers/component/resource.ts';
import type { LiveWork } from '../reconcilers/owned-work/status.ts';
import { type BindingStatus, ResourceBinding } from '../reconcilers/resource-binding/resource.ts';
import { PLAN_LABEL } from '../reconcilers/work/plan/schema.ts';
import { Work } from '../reconcilers/work/resource.ts';
import { connectToHub, type HubChoice } from './connection.ts';
import { listWithoutManifests } from './listing.ts';

export interface HubOptions extends HubChoice {
  allNamespaces?: boolean;
  json?: boolean;
}

/** A ResourceBinding, a Component or a Work, with only the fields that the read model uses. */
export type HubResource = Live<{
  spec: { cluster?: string | undefined; managementState?: string };
  status?: RuntimeStatus & Partial<Pick<BindingStatus, 'clusters'>>;
}>;

export interface HubObject {
  object: HubResource;
  /** Each of its clusters, sorted by name, with the Work for that cluster if there is one. */
  clusterWorks: { cluster: string; work: LiveWork | undefined }[];
}

export interface Hub {
  /** The namespace that was read, or undefined for all namespaces. */
  namespace: string | undefined;
  /** Bindings, then Components, then Works. */
  objects: HubObject[];
}

export const KINDS: Kind<unknown>[] = [ResourceBinding, Component, Work];

/** Lists the three kinds. Only the Work CRD has to be installed. */
export async function readHub(options: HubOptions): Promise<Hub> {
  using hub = connectToHub(options);
  const { cluster } = hub;
  const context = cluster.name;
  const namespace = options.allNamespaces ? undefined : hub.namespace;
  const list = (kind: Kind<unknown>): Promise<Live<unknown>[] | undefined> =>
    listWithoutManifests(cluster.connection, kind, namespace).catch(async (error: unknown) => {
      if (await cluster.provesUnserved(error, kind, AbortSignal.timeout(30_000))) return undefined;
      if (!isStatus(error, 403)) throw error;
      throw new ConfigError(`${error.message}. Ask for that permission, or choose another namespace with -n.`);
    });
  const [bindings = [], components = [], works] = await Promise.all(KINDS.map(list));
  if (!works)
    throw new ConfigError(
      `"${context}" has no Work CRD, and this command is for Works, ResourceBindings and Components. ` +
        'Choose the hub with --context. For resources of your own, run: kubectl get outrigger -A',
    );
  const real = works.filter(({ metadata }) => !metadata.labels?.[PLAN_LABEL]) as LiveWork[];
  return { namespace, objects: hubObjectsOf([...bindings, ...components] as HubResource[], real, context) };
}

/**
 * Pairs each owner with its Works. Every Work is also an entry of its own. `context` is the
 * kubeconfig context.
 */
export function hubObjectsOf(owners: readonly HubResource[], works: readonly LiveWork[], context: string): HubObject[] {
  // An object that names no cluster is for the hub itself, so the hub needs a name. A context's
  // name is often an ARN, whereas the ownership annotation of a Work has the name from the config.
  const home = works.map(({ metadata }) => ownerOf(metadata)).find(Boolean)?.cluster ?? context;
  const owned = Map.groupBy(works, ({ metadata }) => controllerOf(metadata)?.uid);
  const hubObjectOf = (object: HubResource, own: readonly LiveWork[]): HubObject => {
    const byCluster = new Map(own.map((work) => [work.spec.cluster ?? home, work]));
    const named =
      object.kind === ResourceBinding.kind
        ? (object.status?.clusters ?? []).map(({ name }) => name)
        : [object.spec.cluster ?? home];
    const clusters = [...new Set([...named, ...byCluster.keys()])].sort(compareText);
    return { object, clusterWorks: clusters.map((cluster) => ({ cluster, work: byCluster.get(cluster) })) };
  };
  return [
    ...owners.map((owner) => hubObjectOf(owner, owned.get(owner.metadata.uid) ?? [])),
    ...works.map((work) => hubObjectOf(work, [work])),
  ];
}

/** Leaves out the Works whose owner is in the list, since they are shown as part of that owner. */
export function withoutOwnedWorks(objects: readonly HubObject[]): HubObject[] {
  const uids = new Set<string | undefined>(objects.map(({ object }) => object.metadata.uid));
  return objects.filter(({ object }) => !uids.has(controllerOf(object.metadata)?.uid));
}

// What `status` and `diff` read: the bindings, Components and Works of one cluster, with the user's own rights.
import { ConfigError, isStatus } from '../api/errors.ts';
import { ownerOf } from '../api/key.ts';
import { controllerOf, type Kind, type Live } from '../api/object.ts';
import type { RuntimeStatus } from '../api/runtime-status.ts';
import { compareText } from '../api/values/text.ts';
import { fromKubeconfig, type KubeconfigChoice } from '../kube/auth/credentials.ts';
import { readDefaultNamespace, selectContext } from '../kube/auth/kubeconfig.ts';
import { Cluster } from '../kube/cluster.ts';
import { Component } from '../reconcilers/component/resource.ts';
import type { LiveWork } from '../reconcilers/owned-work/status.ts';
import { type BindingStatus, ResourceBinding } from '../reconcilers/resource-binding/resource.ts';
import { Work } from '../reconcilers/work/resource.ts';

export interface HubOptions extends KubeconfigChoice {
  namespace?: string;
  allNamespaces?: boolean;
  json?: boolean;
}

/** A binding, a Component or a Work, as far as the commands look at it. */
export type Placer = Live<{
  spec: { cluster?: string | undefined; managementState?: string };
  status?: RuntimeStatus & Partial<Pick<BindingStatus, 'clusters'>>;
}>;

export interface HubObject {
  object: Placer;
  /** Each of its clusters, by name. */
  places: { cluster: string; work: LiveWork | undefined }[];
}

export interface Hub {
  /** Undefined for all. */
  namespace: string | undefined;
  /** Bindings, then Components, then Works. */
  subjects: HubObject[];
}

export const KINDS: Kind<unknown>[] = [ResourceBinding, Component, Work];

export async function readHub(options: HubOptions): Promise<Hub> {
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? readDefaultNamespace(options));
  const context = contextName(options);
  const cluster = new Cluster(context, fromKubeconfig(options));
  const list = (kind: Kind<unknown>): Promise<Live<unknown>[] | undefined> =>
    cluster
      .client()
      .list(kind, { namespace })
      .catch(async (error: unknown) => {
        if (await cluster.provesUnserved(error, kind, AbortSignal.timeout(30_000))) return undefined;
        if (!isStatus(error, 403)) throw error;
        throw new ConfigError(`${error.message}. Ask for that right, or choose another namespace with -n.`);
      });
  const [bindings = [], components = [], works] = await Promise.all(KINDS.map(list)).finally(() =>
    cluster.connection.close(),
  );
  if (!works)
    throw new ConfigError(
      `"${context}" has no Work CRD, and this command is for Works, ResourceBindings and Components. ` +
        'Choose the hub with --context. For resources of your own, run: kubectl get outrigger -A',
    );
  return { namespace, subjects: subjectsOf([...bindings, ...components] as Placer[], works as LiveWork[], context) };
}

export function subjectsOf(owners: readonly Placer[], works: readonly LiveWork[], context: string): HubObject[] {
  // A context's name is often an ARN. A Work that we made says what the deployment calls this cluster.
  const home = works.map(({ metadata }) => ownerOf(metadata)).find(Boolean)?.cluster ?? context;
  const owned = Map.groupBy(works, ({ metadata }) => controllerOf(metadata)?.uid);
  const subjectOf = (object: Placer, own: readonly LiveWork[]): HubObject => {
    const byCluster = new Map(own.map((work) => [work.spec.cluster ?? home, work]));
    const named =
      object.kind === ResourceBinding.kind
        ? (object.status?.clusters ?? []).map(({ name }) => name)
        : [object.spec.cluster ?? home];
    const clusters = [...new Set([...named, ...byCluster.keys()])].sort(compareText);
    return { object, places: clusters.map((cluster) => ({ cluster, work: byCluster.get(cluster) })) };
  };
  return [
    ...owners.map((owner) => subjectOf(owner, owned.get(owner.metadata.uid) ?? [])),
    ...works.map((work) => subjectOf(work, [work])),
  ];
}

/** Without the Works that are shown as part of their owner. */
export function topmost(subjects: readonly HubObject[]): HubObject[] {
  const uids = new Set<string | undefined>(subjects.map(({ object }) => object.metadata.uid));
  return subjects.filter(({ object }) => !uids.has(controllerOf(object.metadata)?.uid));
}

function contextName(choice: KubeconfigChoice): string {
  try {
    return selectContext(choice).contexts[0].name;
  } catch {
    // In a pod there is no kubeconfig. Any other fault is reported by the first request.
    return choice.context ?? 'in-cluster';
  }
}

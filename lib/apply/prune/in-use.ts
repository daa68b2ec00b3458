// What still needs an object that no manifest lists any more.
import { isStatus } from '../../api/errors.ts';
import { CustomResourceDefinition, Pod } from '../../api/kinds.ts';
import { controllerOf, type Kind, type Live, titleOf } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import type { ApplyContext } from '../context.ts';
import { groupKindOf, type Identifier } from '../manifests/identity.ts';
import { valueAt } from '../paths.ts';
import type { SiblingWorks } from './siblings.ts';

/** The garbage collector's own need no operator. Those that protect an object in use wait for the pods to go. */
const OF_KUBERNETES = /^(foregroundDeletion|orphan)$|kubernetes\.io\/.*-protection$/;

export function operatorFinalizersOf({ metadata }: Live): string[] {
  return (metadata.finalizers ?? []).filter((finalizer) => !OF_KUBERNETES.test(finalizer));
}

/** Names an object of one of these CRDs that has a finalizer, whoever made it. Without its operator it could never go. */
export async function findObjectWithFinalizer(
  context: ApplyContext,
  definitions: readonly Identifier[],
  siblings: SiblingWorks,
): Promise<string | undefined> {
  const { asAccount, asController } = context.target;
  for (const definition of definitions) {
    const names = (await asAccount.get(CustomResourceDefinition, definition))?.spec;
    const kind = names && (await asController.discoverAnyVersion(names.group, names.names.kind));
    for (const object of kind ? await objectsOf(context, kind, names.group, siblings) : []) {
      const finalizers = operatorFinalizersOf(object);
      if (finalizers.length > 0) return `${titleOf(object.kind, object.metadata)} has the finalizer ${finalizers[0]}`;
    }
  }
  return undefined;
}

/** An account that may not list the kind is asked for those that the other Works list. */
async function objectsOf({ target }: ApplyContext, kind: Kind, group: string, siblings: SiblingWorks): Promise<Live[]> {
  const all = await unlessForbidden(target.asAccount.list(kind));
  if (all) return all;
  const found: Live[] = [];
  for (const { identifier } of await siblings.listings()) {
    if (identifier.group !== group || identifier.kind !== kind.kind) continue;
    const object = await unlessForbidden(target.asAccount.get(kind, identifier));
    if (object) found.push(object);
  }
  return found;
}

/** The fields of a pod's spec that name an object of each kind, by the end of their path. */
const REFERENCES: Record<string, RegExp> = {
  ConfigMap: /\.(configMap|configMapRef|configMapKeyRef)\.name$/,
  Secret: /\.(secretName|(secret|secretRef|secretKeyRef|imagePullSecrets)\.name)$/,
  ServiceAccount: /^\.serviceAccountName$/,
};

/**
 * A workload can be ready while some pods are of its earlier template: under `OnDelete`, below a partition, or in a
 * CronJob's running Job. They need their configuration again whenever a container restarts.
 */
export async function findWorkloadUsing(
  object: Identifier,
  staying: readonly Identifier[],
  podsIn: (namespace: string) => Promise<Live[]>,
): Promise<string | undefined> {
  const reference = REFERENCES[groupKindOf(object)];
  const workloads = staying.filter((each) => each.namespace === object.namespace);
  if (!reference || workloads.length === 0) return undefined;
  const refersToIt = (value: unknown, path: string): boolean => {
    if (Array.isArray(value)) return value.some((item) => refersToIt(item, path));
    if (isJsonObject(value)) return Object.entries(value).some(([name, each]) => refersToIt(each, `${path}.${name}`));
    return value === object.name && reference.test(path);
  };
  for (const pod of await podsIn(object.namespace)) {
    const hasEnded = ['Succeeded', 'Failed'].includes(String(valueAt(pod, ['status', 'phase'])));
    const workload = workloads.find((each) => isPodOf(each, pod));
    if (workload && !hasEnded && !pod.metadata.deletionTimestamp && refersToIt(pod.spec, ''))
      return titleOf(workload.kind, workload);
  }
  return undefined;
}

/** A Deployment's ReplicaSets and a CronJob's Jobs have its name and one more word. */
function isPodOf({ kind, name }: Identifier, { metadata }: Live): boolean {
  const controller = controllerOf(metadata);
  const between = { Deployment: 'ReplicaSet', CronJob: 'Job' }[kind];
  if (!between) return controller?.kind === kind && controller.name === name;
  return controller?.kind === between && controller.name.replace(/-[^-]+$/, '') === name;
}

/** As the controller, or as the account while the controller's role is that of an earlier release. */
export async function listPods({ target }: ApplyContext, namespace: string): Promise<Live[]> {
  const pods =
    (await unlessForbidden(target.asController.list(Pod, { namespace }))) ??
    (await unlessForbidden(target.asAccount.list(Pod, { namespace })));
  return pods ?? [];
}

function unlessForbidden<T>(answer: Promise<T>): Promise<T | undefined> {
  return answer.catch((error: unknown) => {
    if (isStatus(error, 403)) return undefined;
    throw error;
  });
}

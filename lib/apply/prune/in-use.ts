// Finds what still needs an object that no manifest lists any more: a pod that needs its
// configuration, or a custom resource that needs its operator.
import { isStatus } from '../../api/errors.ts';
import { CustomResourceDefinition, Pod } from '../../api/kinds.ts';
import { controllerOf, type Kind, type Live, titleOf } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import type { ApplyContext } from '../context.ts';
import { groupKindOf, type Identifier } from '../manifests/identity.ts';
import { valueAt } from '../paths.ts';
import type { SiblingWorks } from './siblings.ts';

/**
 * The finalizers that need no operator: those of the garbage collector, and those that protect an
 * object until the pods using it have gone.
 */
const BUILT_IN_FINALIZERS = /^(foregroundDeletion|orphan)$|kubernetes\.io\/.*-protection$/;

export function operatorFinalizersOf({ metadata }: Live): string[] {
  return (metadata.finalizers ?? []).filter((finalizer) => !BUILT_IN_FINALIZERS.test(finalizer));
}

/**
 * Describes an object of one of these CRDs that has a finalizer, whoever created it. Without its
 * operator, such an object could never be deleted.
 */
export async function findObjectWithFinalizer(
  context: ApplyContext,
  crds: readonly Identifier[],
  siblings: SiblingWorks,
): Promise<string | undefined> {
  const { asAccount, asController } = context.target;
  for (const crd of crds) {
    const spec = (await asAccount.get(CustomResourceDefinition, crd))?.spec;
    const kind = spec && (await asController.discoverAnyVersion(spec.group, spec.names.kind));
    if (!kind) continue;
    for (const object of await listCustomResources(context, kind, spec.group, siblings)) {
      const finalizers = operatorFinalizersOf(object);
      if (finalizers.length > 0) return `${titleOf(object.kind, object.metadata)} has the finalizer ${finalizers[0]}`;
    }
  }
  return undefined;
}

/**
 * If the account may not list the kind, this reads the objects of that kind that sibling Works have
 * in their manifests.
 */
async function listCustomResources(
  { target }: ApplyContext,
  kind: Kind,
  group: string,
  siblings: SiblingWorks,
): Promise<Live[]> {
  const all = await unlessForbidden(target.asAccount.list(kind));
  if (all) return all;
  const found: Live[] = [];
  for (const { identifier } of await siblings.listDesired()) {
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
 * Names one of the `staying` workloads that has a pod which refers to the object. A workload can be
 * ready while some pods still have its earlier template: under `OnDelete`, below a StatefulSet's
 * partition, or in a CronJob's running Job. Those pods need their configuration again whenever a
 * container restarts.
 */
export async function findWorkloadUsing(
  object: Identifier,
  staying: readonly Identifier[],
  listPodsIn: (namespace: string) => Promise<Live[]>,
): Promise<string | undefined> {
  const reference = REFERENCES[groupKindOf(object)];
  const workloads = staying.filter((each) => each.namespace === object.namespace);
  if (!reference || workloads.length === 0) return undefined;
  const refersToIt = (value: unknown, path: string): boolean => {
    if (Array.isArray(value)) return value.some((item) => refersToIt(item, path));
    if (isJsonObject(value)) return Object.entries(value).some(([name, each]) => refersToIt(each, `${path}.${name}`));
    return value === object.name && reference.test(path);
  };
  for (const pod of await listPodsIn(object.namespace)) {
    const hasEnded = ['Succeeded', 'Failed'].includes(String(valueAt(pod, ['status', 'phase'])));
    const workload = workloads.find((each) => isPodOf(each, pod));
    if (workload && !hasEnded && !pod.metadata.deletionTimestamp && refersToIt(pod.spec, ''))
      return titleOf(workload.kind, workload);
  }
  return undefined;
}

/**
 * A Deployment owns its pods through ReplicaSets, and a CronJob through Jobs. Those are named after
 * it with one suffix, so they need not be read.
 */
function isPodOf({ kind, name }: Identifier, { metadata }: Live): boolean {
  const controller = controllerOf(metadata);
  const intermediateKind = { Deployment: 'ReplicaSet', CronJob: 'Job' }[kind];
  if (!intermediateKind) return controller?.kind === kind && controller.name === name;
  return controller?.kind === intermediateKind && controller.name.replace(/-[^-]+$/, '') === name;
}

/**
 * Lists as the controller, or as the account if the controller's role is still that of an earlier
 * release. If both are forbidden, there are taken to be no pods.
 *
 * Any other failure is thrown, since an object must not be deleted on the strength of a list that
 * failed. That is why this is not the pod lister of `lib/health`, which only improves a message and
 * so ignores failures.
 */
export async function listPodsOrThrow({ target }: ApplyContext, namespace: string): Promise<Live[]> {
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

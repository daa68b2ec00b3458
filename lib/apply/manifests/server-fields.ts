// Removes what a cluster wrote from a manifest that was exported with `kubectl get`. If those
// fields were applied, the server would refuse them, or a controller would keep changing them back.
import { MANAGED_LABEL, OWNER_ANNOTATION } from '../../api/key.ts';
import type { JsonObject } from '../../api/values/json.ts';
import { type Path, valueAt, withValue } from '../paths.ts';
import { HASH_ANNOTATION, HOOK_RUN_ANNOTATION, RELEASED_ANNOTATION, SPARED_ANNOTATION } from './annotations.ts';
import { groupKindOf, type Identifier, isBuiltIn } from './identity.ts';

const under = (parent: Path, ...names: string[]): Path[] => names.map((name) => [...parent, name]);
const ANNOTATIONS = ['metadata', 'annotations'];

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/**
 * What the server, kubectl, controllers and we ourselves record on an object. It is never taken
 * from a manifest, and never compared.
 */
export const BOOKKEEPING_PATHS: readonly Path[] = [
  ['status'],
  ...under(['metadata'], 'uid', 'resourceVersion', 'generation', 'creationTimestamp', 'managedFields', 'selfLink'),
  ...under(['metadata'], 'deletionTimestamp', 'deletionGracePeriodSeconds'),
  ['metadata', 'labels', MANAGED_LABEL],
  ...under(ANNOTATIONS, OWNER_ANNOTATION, HASH_ANNOTATION, SPARED_ANNOTATION, RELEASED_ANNOTATION, LAST_APPLIED),
  ...under(
    ANNOTATIONS,
    HOOK_RUN_ANNOTATION,
    'deployment.kubernetes.io/revision',
    'deprecated.daemonset.template.generation',
  ),
];

const JOB_LABELS = ['controller-uid', 'job-name'].flatMap((name) => [name, `batch.kubernetes.io/${name}`]);
const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller';

export function withoutServerFields(manifest: JsonObject, identifier: Identifier): JsonObject {
  const read = (...path: string[]): unknown => valueAt(manifest, path);
  // A manifest with none of these fields was written by hand, so an address or an owner in it is
  // intended.
  const isExported = ['uid', 'resourceVersion', 'creationTimestamp', 'managedFields'].some((name) =>
    read('metadata', name),
  );
  const paths = [
    ...BOOKKEEPING_PATHS,
    // A reference to an owner that the target cluster lacks would make the garbage collector delete
    // the object at once.
    ...(isExported ? under(['metadata'], 'ownerReferences', 'finalizers') : []),
    ...serverAssignedPaths(groupKindOf(identifier), read, isExported),
  ];
  // In a custom resource a null may be intended, as it is in Helm values, so only its metadata
  // loses them.
  const start = isBuiltIn(identifier)
    ? withoutNulls(manifest)
    : withValue(manifest, ['metadata'], withoutNulls(manifest.metadata));
  return paths.reduce((object, path) => withValue(object, path, undefined), start);
}

/**
 * The fields of this kind that the server or a controller has filled in. `read` reads from the
 * manifest.
 */
function serverAssignedPaths(groupKind: string, read: (...path: string[]) => unknown, isExported: boolean): Path[] {
  switch (groupKind) {
    case 'Service': {
      const address = read('spec', 'clusterIP');
      return address === '' || (isExported && address !== 'None') ? under(['spec'], 'clusterIP', 'clusterIPs') : [];
    }
    case 'Job.batch': {
      const generated = JOB_LABELS.some((name) => read('spec', 'selector', 'matchLabels', name));
      if (read('spec', 'manualSelector') || !generated) return [];
      const labels = [['metadata'], ['spec', 'template', 'metadata']].flatMap((at) =>
        under([...at, 'labels'], ...JOB_LABELS),
      );
      return [['spec', 'selector'], ...labels];
    }
    case 'PersistentVolumeClaim':
      return [
        ...under(
          ANNOTATIONS,
          'pv.kubernetes.io/bind-completed',
          BOUND_BY_CONTROLLER,
          'volume.kubernetes.io/selected-node',
        ),
        ...(read(...ANNOTATIONS, BOUND_BY_CONTROLLER) ? [['spec', 'volumeName']] : []),
      ];
    case 'PersistentVolume':
      return under(['spec', 'claimRef'], 'uid', 'resourceVersion');
    case 'Pod':
      return isExported ? [['spec', 'nodeName']] : [];
    case 'ClusterRole.rbac.authorization.k8s.io':
      return read('aggregationRule') ? [['rules']] : [];
    default:
      return [];
  }
}

/** Whatever holds no null is not copied, so that the Works of one Bundle share its memory. */
function withoutNulls<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  const fields = Object.entries(value);
  const cleaned = fields.map(([name, field]) => [name, withoutNulls(field)]);
  if (cleaned.every(([, field], index) => field !== null && field === fields[index]?.[1])) return value;
  if (Array.isArray(value)) return cleaned.map(([, item]) => item) as T;
  return Object.fromEntries(cleaned.filter(([, field]) => field !== null)) as T;
}

// Takes out of a manifest what a cluster put there. Applied again, it would be refused, or fought over.
import { MANAGED_LABEL, OWNER_ANNOTATION } from '../../api/key.ts';
import { isJsonObject, type JsonObject } from '../../api/values/json.ts';
import { type Path, valueAt, withValue } from '../paths.ts';
import { HASH_ANNOTATION, RELEASED_ANNOTATION, SPARED_ANNOTATION } from './annotations.ts';
import { groupKindOf, type Identifier, isBuiltIn } from './identity.ts';

const under = (parent: Path, ...names: string[]): Path[] => names.map((name) => [...parent, name]);
const ANNOTATIONS = ['metadata', 'annotations'];

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** Never a manifest's to set, and never compared. */
export const BOOKKEEPING_PATHS: readonly Path[] = [
  ['status'],
  ...under(['metadata'], 'uid', 'resourceVersion', 'generation', 'creationTimestamp', 'managedFields', 'selfLink'),
  ...under(['metadata'], 'deletionTimestamp', 'deletionGracePeriodSeconds'),
  ['metadata', 'labels', MANAGED_LABEL],
  ...under(ANNOTATIONS, OWNER_ANNOTATION, HASH_ANNOTATION, SPARED_ANNOTATION, RELEASED_ANNOTATION, LAST_APPLIED),
  ...under(ANNOTATIONS, 'deployment.kubernetes.io/revision', 'deprecated.daemonset.template.generation'),
];

const JOB_LABELS = ['controller-uid', 'job-name'].flatMap((name) => [name, `batch.kubernetes.io/${name}`]);
const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller';

export function withoutServerFields(manifest: JsonObject, identifier: Identifier): JsonObject {
  const read = (...path: string[]): unknown => valueAt(manifest, path);
  // Without one of these it was written by hand, and an address or an owner in it is meant.
  const pasted = ['uid', 'resourceVersion', 'creationTimestamp', 'managedFields'].some((name) =>
    read('metadata', name),
  );
  const paths = [
    ...BOOKKEEPING_PATHS,
    // An owner that the target lacks would have the garbage collector delete the object at once.
    ...(pasted ? under(['metadata'], 'ownerReferences', 'finalizers') : []),
    ...assignedIn(groupKindOf(identifier), read, pasted),
  ];
  // A custom resource may mean a null, as Helm values do.
  const start = isBuiltIn(identifier)
    ? withoutNulls(manifest)
    : withValue(manifest, ['metadata'], withoutNulls(manifest.metadata));
  return paths.reduce((object, path) => withValue(object, path, undefined), start);
}

function assignedIn(groupKind: string, read: (...path: string[]) => unknown, pasted: boolean): Path[] {
  switch (groupKind) {
    case 'Service': {
      const address = read('spec', 'clusterIP');
      return address === '' || (pasted && address !== 'None') ? under(['spec'], 'clusterIP', 'clusterIPs') : [];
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
      return pasted ? [['spec', 'nodeName']] : [];
    case 'ClusterRole.rbac.authorization.k8s.io':
      return read('aggregationRule') ? [['rules']] : [];
    default:
      return [];
  }
}

function withoutNulls<T>(value: T): T {
  if (Array.isArray(value)) return value.map(withoutNulls) as T;
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, field]) => (field === null ? [] : [[name, withoutNulls(field)]])),
  ) as T;
}

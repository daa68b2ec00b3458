// The values that the API server fills in on common kinds, by field name. They are used where no
// dry run can tell a default from a value that somebody chose.
import { isDeepStrictEqual } from 'node:util';
import type { Live } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import { type Path, pointerOf, valueAt } from '../paths.ts';

const DEFAULTS = new Map<unknown, unknown[]>(
  Object.entries({
    allocateLoadBalancerNodePorts: [true],
    apiGroup: ['rbac.authorization.k8s.io'],
    apiVersion: ['v1'],
    backoffLimit: [6],
    completionMode: ['NonIndexed'],
    completions: [1],
    concurrencyPolicy: ['Allow'],
    defaultMode: [420],
    dnsPolicy: ['ClusterFirst'],
    enableServiceLinks: [true],
    externalTrafficPolicy: ['Cluster'],
    failedJobsHistoryLimit: [1],
    failureThreshold: [3],
    imagePullPolicy: ['IfNotPresent', 'Always'],
    internalTrafficPolicy: ['Cluster'],
    kind: ['PersistentVolumeClaim'],
    manualSelector: [false],
    maxSurge: ['25%', 0],
    maxUnavailable: ['25%', 1],
    parallelism: [1],
    partition: [0],
    path: ['/'],
    periodSeconds: [10],
    phase: ['Pending'],
    podManagementPolicy: ['OrderedReady'],
    podReplacementPolicy: ['TerminatingOrFailed'],
    progressDeadlineSeconds: [600],
    protocol: ['TCP'],
    replicas: [1],
    restartPolicy: ['Always'],
    revisionHistoryLimit: [10],
    schedulerName: ['default-scheduler'],
    scheme: ['HTTP'],
    sessionAffinity: ['None'],
    successfulJobsHistoryLimit: [3],
    successThreshold: [1],
    suspend: [false],
    terminationGracePeriodSeconds: [30],
    terminationMessagePath: ['/dev/termination-log'],
    terminationMessagePolicy: ['File'],
    timeoutSeconds: [1],
    type: ['RollingUpdate', 'ClusterIP', 'Opaque', ''],
    volumeMode: ['Filesystem'],
    whenDeleted: ['Retain'],
    whenScaled: ['Retain'],
  }),
);

/** The server derives these from other fields, so any value may be its default. */
const DERIVED: unknown[] = ['targetPort', 'serviceAccount', 'policyTypes', 'kubernetes.io/metadata.name'];

/**
 * Whether the server may have filled this value in. That is so for an object if it is for all its
 * fields.
 */
export function isDefault(value: unknown, path: Path): boolean {
  const field = path.at(-1);
  if (isJsonObject(value) && typeof field === 'string')
    return Object.entries(value).every(([name, each]) => isDefault(each, [name]));
  return DERIVED.includes(field) || (DEFAULTS.get(field)?.includes(value) ?? false);
}

/**
 * Whether the server copied the value from elsewhere in the object. A Job without labels gets those
 * of its pod template, and a Pod's container without requests gets its limits as requests.
 */
export function isCopiedByServer(live: Live, path: Path): boolean {
  const isCopyOf = (source: Path): boolean => isDeepStrictEqual(valueAt(live, path), valueAt(live, source));
  const pointer = pointerOf(path);
  if (['Job', 'ReplicationController'].includes(live.kind))
    return pointer.startsWith('/metadata/labels/') && isCopyOf(['spec', 'template', ...path]);
  const isRequest = live.kind === 'Pod' && /^\/spec\/(initC|c)ontainers\/\d+\/resources\/requests(\/|$)/.test(pointer);
  return isRequest && isCopyOf(path.with(4, 'limits'));
}

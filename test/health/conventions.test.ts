// Kinds that have no rule of their own.
import { expect, it } from 'vitest';
import { meaningOf } from '../../lib/health/conventions/words.ts';
import { healthOf } from '../../lib/health/health.ts';
import { having, JUST_NOW, judges, LONG_AGO } from './tables.ts';

const API = 'example.com/v1';
const says = (...conditions) => ({ status: having(...conditions) });

it.each([
  ['Running', 'good'],
  ['HEALTH_OK', 'good'],
  ['ProvisioningSucceeded', 'good'],
  ['Cluster in healthy state', 'good'],
  ['UpToDate', 'good'],
  ['Provisioning', 'busy'],
  ['NotReady', 'busy'],
  ['in_progress', 'busy'],
  ['OutOfSync', 'busy'],
  ['waiting for pods to be ready', 'busy'],
  ['UPDATE_FAILED', 'bad'],
  ['DNSError', 'bad'],
  ['CrashLoopBackOff', 'bad'],
  ['timed out', 'bad'],
  ['Paused', 'paused'],
  ['NoErrors', undefined],
  ['Primary', undefined],
])('reads %s as %s', (text, meaning) => {
  expect(meaningOf(text)).toBe(meaning);
});

judges(API, 'Cache', [
  ['has a good phase', 'Ready', { status: { phase: 'Running' } }],
  ['has a transient phase', 'Progressing', { status: { phase: 'Creating' } }, 'its phase is Creating'],
  ['has a bad state', 'Failed', { status: { state: 'error', message: 'no disk' } }, 'its state is error: no disk'],
  ['has a bad phase beside Ready', 'Failed', { status: { phase: 'Failed', ...having('Ready=True') } }],
  ['failed on an earlier spec', 'Progressing', { status: { phase: 'Failed', observedGeneration: 1 } }, 'latest spec'],
  ['nests its health', 'Failed', { status: { health: { status: 'Degraded' } } }],
  ['names its state otherwise', 'Progressing', { status: { provisioningState: 'Updating' } }],
  ['once failed a backup', 'Ready', { status: { clusterState: 'Ready', lastBackupStatus: 'Failed' } }],
  ['has a rejected part', 'Failed', { status: { statuses: { east: { state: 'Rejected' } } } }],
  ['has an unhealthy part', 'Failed', { status: { phase: 'Ready', storage: { health: 'Critical' } } }],
  ['cannot check a part', 'Ready', { status: { memberStatus: [{ health: 'Healthy' }, { health: 'Unknown' }] } }],
  ['has a false flag', 'Progressing', { status: { ready: false } }],
  ['counts in text', 'Progressing', { status: { ready: '1/3' } }, '1 of 3 are ready'],
  ['holds an error', 'Failed', { status: { failureMessage: 'no quota' } }, 'no quota'],
  ['has recovered from its error', 'Ready', { status: { ready: true, errorMessage: 'no quota' } }],
]);

judges(API, 'ExportJob', [['still runs', 'Progressing', { status: { phase: 'Running' } }]]);
judges(API, 'ScheduledBackup', [['runs on its schedule', 'Ready', { status: { phase: 'Running' } }]]);

const observed = (type, status, observedGeneration) => ({ type, status, observedGeneration });
judges(API, 'Broker', [
  ['is not available', 'Progressing', says('Available=False'), 'Available is not True'],
  ['is ready but not synced', 'Progressing', says('Ready=True', 'Synced=False')],
  ['is accepted but not programmed', 'Progressing', says('Accepted=True', 'Programmed=Unknown')],
  ['is refused', 'Failed', says('Accepted=False Invalid')],
  ['has just met an error', 'Progressing', says(`Ready=False ReconcileError ${JUST_NOW}`)],
  ['has long had an error', 'Failed', says(`Ready=False ReconcileError ${LONG_AGO}`)],
  ['has long been starting', 'Progressing', says(`Ready=False Starting ${LONG_AGO}`)],
  ['is available and degraded', 'Failed', says('Available=True', 'Degraded=True')],
  [
    'has only false negative conditions',
    'Ready',
    says('Available=True', 'Degraded=False', 'Progressing=False', 'NoErrors=True'),
  ],
  ['lists NotReady', 'Progressing', says('NotReady=True')],
  ['added NotReady after Ready', 'Progressing', says('Ready=True', 'NotReady=True')],
  ['added Ready after NotReady', 'Ready', says('NotReady=True', 'Ready=True')],
  ['has a part that is not ready', 'Progressing', says('StorageReady=True', 'NetworkReady=False')],
  ['is ready without that part', 'Ready', says('Ready=True', 'MetricsReady=False')],
  ['has switched that part off', 'Ready', says('StorageReady=True', 'MetricsReady=False Disabled')],
  ['is idle, with no upgrade on offer', 'Ready', says('Deployed=True', 'Active=False', 'UpgradeAvailable=False')],
  ['has rolled out', 'Ready', says('Available=True', 'Progressing=True NewReplicaSetAvailable')],
  ['is rolling out', 'Progressing', says('Available=True', 'Progressing=True ReplicaSetUpdated')],
  ['has given up rolling out', 'Failed', says('Available=True', 'Progressing=False ProgressDeadlineExceeded')],
  [
    'keeps its history',
    'Ready',
    says(`Creating=True A ${LONG_AGO}`, `Error=True B ${LONG_AGO}`, `Ready=True C ${JUST_NOW}`),
  ],
  ['has since failed', 'Failed', says(`Ready=True A ${LONG_AGO}`, `Error=True B ${JUST_NOW}`)],
  ['has since begun an upgrade', 'Progressing', says(`Ready=True A ${LONG_AGO}`, `Upgrading=True B ${JUST_NOW}`)],
  ['completed by failing', 'Failed', says('Complete=True JobFailed')],
  ['keeps its conditions in a map', 'Progressing', { status: { conditions: { Ready: { status: 'False' } } } }],
  ['was available on an earlier spec', 'Progressing', { status: { conditions: [observed('Available', 'True', 1)] } }],
  [
    'has left an old failure behind',
    'Ready',
    { status: { conditions: [observed('InstallFailed', 'True', 1), observed('Ready', 'True', 2)] } },
  ],
  ['has only the generation of its schema', 'Progressing', { status: { observedGeneration: -1 } }],
  ['has only empty values', 'Progressing', { status: { conditions: [], phase: '', nodes: { count: 0 } } }],
  ['has a huge generation', 'Progressing', { metadata: { generation: 2n ** 60n }, status: { observedGeneration: 1 } }],
]);

const parent = (name, ...conditions) => ({ ancestorRef: { name }, ...having(...conditions) });
judges(API, 'RetryPolicy', [
  ['every parent accepts', 'Ready', { status: { ancestors: [parent('a', 'Accepted=True')] } }],
  [
    'one parent refuses',
    'Failed',
    { status: { ancestors: [parent('a', 'Accepted=True'), parent('b', 'Accepted=False Conflicted')] } },
    'for b, Accepted is not True',
  ],
]);

const counts = (status, spec = {}) => ({ spec: { replicas: 3, ...spec }, status });
judges(API, 'PodSet', [
  ['has all its replicas', 'Ready', counts({ replicas: 3, readyReplicas: 3, updatedReplicas: 3 })],
  ['lacks a replica', 'Progressing', counts({ phase: 'Running', readyReplicas: 2 }), '2 of 3 replicas are ready'],
  ['omits its count of zero', 'Progressing', counts({ replicas: 3, updatedReplicas: 3 }), '0 of 3'],
  ['is half updated', 'Progressing', counts({ readyReplicas: 3, updatedReplicas: 1 })],
  [
    'stops at its partition',
    'Ready',
    counts({ readyReplicas: 3, updatedReplicas: 1 }, { updateStrategy: { partition: 2 } }),
  ],
  ['is scaled to zero', 'Ready', counts(having('Available=False'), { replicas: 0 })],
  ['says that it is paused', 'Suspended', says('Ready=True', 'Paused=True')],
  ['is paused before it is ready', 'Suspended', counts({ readyReplicas: 1 }, { paused: true })],
  ['is suspended once it is ready', 'Ready', counts(having('Ready=True'), { suspend: true })],
]);

it('says so when a status follows no convention, but not for plain data', () => {
  const verdict = healthOf({ apiVersion: API, kind: 'Zone', status: { id: 'z-1' } });
  expect(verdict).toEqual({ health: 'Ready', unjudged: true, message: expect.stringContaining('no rule could judge') });
  for (const [apiVersion, kind] of [
    ['v1', 'ConfigMap'],
    ['rbac.authorization.k8s.io/v1', 'Role'],
    ['monitoring.coreos.com/v1', 'ServiceMonitor'],
    ['traefik.io/v1alpha1', 'Middleware'],
    ['aws.upbound.io/v1beta1', 'ProviderConfig'],
    ['networking.istio.io/v1', 'VirtualService'],
  ]) {
    expect(healthOf({ apiVersion, kind })).toEqual({ health: 'Ready', message: '' });
  }
});

// The exact rules, where they know more than the conventions do.
import { having, JUST_NOW, judges, LONG_AGO } from './tables.ts';

const says = (...conditions) => ({ status: having(...conditions) });

judges('outrigger.dev/v1alpha1', 'Work', [
  ['is new', 'Progressing', { status: { observedGeneration: -1 } }],
  ['is ready, and reports drift', 'Ready', says('Ready=True', 'Drifted=True', 'Applied=False')],
  ['waits', 'Progressing', says('Ready=False Progressing', 'Reconciling=True')],
  ['has timed out', 'Failed', says('Ready=False TimedOut', 'Reconciling=True')],
  ['is dead-lettered', 'Failed', says('Ready=False Forbidden', 'Stalled=True DeadLettered')],
  ['is suspended', 'Suspended', says('Ready=False Suspended', 'Reconciling=True')],
  ['is paused', 'Suspended', { status: { observedGeneration: 1, ...having('Ready=True', 'Paused=True') } }],
]);
judges('outrigger.dev/v1alpha1', 'ResourceBinding', [['has halted', 'Failed', says('Ready=False RolloutHalted')]]);

judges('cert-manager.io/v1', 'Certificate', [
  ['is being issued', 'Progressing', says('Ready=False DoesNotExist', 'Issuing=True')],
  ['is being renewed', 'Ready', says('Ready=True', 'Issuing=True Renewing')],
  ['was refused', 'Failed', says('Ready=False DoesNotExist', 'Issuing=False Failed')],
]);
judges('cert-manager.io/v1', 'CertificateRequest', [['is denied', 'Failed', says('Ready=False', 'Denied=True')]]);
judges('external-secrets.io/v1', 'ExternalSecret', [
  ['is synced', 'Ready', says('Ready=True SecretSynced')],
  ['has long failed to sync', 'Failed', says(`Ready=False SecretSyncedError ${LONG_AGO}`)],
]);
judges('kyverno.io/v1', 'ClusterPolicy', [
  ['has only counted its rules', 'Progressing', { status: { rulecount: { validate: 1 } } }],
  ['has the older flag', 'Ready', { status: { ready: true } }],
]);

judges('s3.services.k8s.aws/v1alpha1', 'Bucket', [
  ['is synced', 'Ready', says('ACK.ResourceSynced=True')],
  ['has only resolved its references', 'Progressing', says('ACK.ReferencesResolved=True')],
  ['is retried', 'Progressing', says('ACK.ResourceSynced=True', `ACK.Recoverable=True Throttled ${JUST_NOW}`)],
  ['is refused', 'Failed', says('ACK.ResourceSynced=False', 'ACK.Terminal=True')],
]);
const managed = (...conditions) => ({ spec: { forProvider: {} }, ...says(...conditions) });
judges('rds.aws.upbound.io/v1beta1', 'Instance', [
  ['is ready and synced', 'Ready', managed('Ready=True', 'Synced=True')],
  ['is only synced', 'Progressing', managed('Synced=True')],
  ['is paused', 'Suspended', managed('Ready=True', 'Synced=False ReconcilePaused')],
  [
    'could not be changed',
    'Failed',
    managed('Ready=True', 'Synced=True', `LastAsyncOperation=False Apply ${LONG_AGO}`),
  ],
]);
judges('pkg.crossplane.io/v1', 'Provider', [['is only installed', 'Progressing', says('Installed=True')]]);
judges('karpenter.sh/v1', 'NodeClaim', [
  ['is only launched', 'Progressing', says('Launched=True')],
  ['has drifted', 'Ready', says('Ready=True', 'Drifted=True')],
]);
judges('karpenter.sh/v1', 'NodePool', [['is invalid', 'Failed', says('Ready=False', 'ValidationSucceeded=False')]]);
judges('elbv2.k8s.aws/v1beta1', 'TargetGroupBinding', [
  ['is new', 'Progressing', {}],
  ['is observed', 'Ready', { status: { observedGeneration: 2 } }],
]);

judges('helm.toolkit.fluxcd.io/v2', 'HelmRelease', [
  ['ignores a failed test', 'Ready', says('Ready=True', 'TestSuccess=False TestFailed')],
  ['is upgrading', 'Progressing', says('Ready=True', 'Reconciling=True')],
  ['is out of retries', 'Failed', says('Ready=False', 'Stalled=True RetriesExceeded')],
  [
    'is suspended before its first reconcile',
    'Suspended',
    { spec: { suspend: true }, status: { observedGeneration: -1 } },
  ],
]);
judges('source.toolkit.fluxcd.io/v1', 'HelmRepository', [
  ['is an OCI address', 'Ready', { spec: { type: 'oci' } }],
  ['is not fetched yet', 'Progressing', {}],
]);

const application = (health, sync, more = {}) => ({
  status: { health: { status: health }, sync: { status: sync }, ...more },
});
judges('argoproj.io/v1alpha1', 'Application', [
  ['is healthy and synced', 'Ready', application('Healthy', 'Synced')],
  ['is out of sync', 'Progressing', application('Healthy', 'OutOfSync')],
  ['is degraded', 'Failed', application('Degraded', 'Synced')],
  ['failed to sync', 'Failed', application('Healthy', 'OutOfSync', { operationState: { phase: 'Failed' } })],
  ['cannot be compared', 'Failed', application('Healthy', 'Unknown', { conditions: [{ type: 'ComparisonError' }] })],
]);
judges('argoproj.io/v1alpha1', 'Rollout', [
  ['is healthy', 'Ready', { status: { phase: 'Healthy', observedGeneration: '2' } }],
  ['was healthy on an earlier spec', 'Progressing', { status: { phase: 'Healthy', observedGeneration: '1' } }],
  ['waits at a step', 'Suspended', { status: { phase: 'Paused' } }],
  ['was aborted', 'Failed', { status: { phase: 'Degraded' } }],
  [
    'has not seen its new template',
    'Progressing',
    {
      metadata: { annotations: { 'rollout.argoproj.io/workload-generation': '5' } },
      spec: { workloadRef: { name: 'web' } },
      status: { phase: 'Healthy', workloadObservedGeneration: '4' },
    },
  ],
]);
judges('argoproj.io/v1alpha1', 'AnalysisRun', [['runs', 'Progressing', { status: { phase: 'Running' } }]]);
judges('keda.sh/v1alpha1', 'ScaledObject', [
  ['is idle', 'Ready', says('Ready=True', 'Active=False', 'Fallback=False')],
  ['has fallen back', 'Failed', says('Ready=True', 'Fallback=True')],
]);

const GATEWAYS = 'gateway.networking.k8s.io/v1';
const programmed = having('Accepted=True', 'Programmed=True');
judges(GATEWAYS, 'Gateway', [
  ['has the defaults of its schema', 'Progressing', says('Accepted=Unknown Pending', 'Programmed=Unknown Pending')],
  ['is programmed', 'Ready', { status: programmed }],
  [
    'has a listener in conflict',
    'Failed',
    { status: { ...programmed, listeners: [{ name: 'https', ...having('Conflicted=True') }] } },
    'for https',
  ],
]);
const route = (names, answers) => ({
  spec: { parentRefs: names.map((name) => ({ name })) },
  status: { parents: Object.entries(answers).map(([name, said]) => ({ parentRef: { name }, ...having(...said) })) },
});
judges(GATEWAYS, 'HTTPRoute', [
  ['is accepted', 'Ready', route(['a'], { a: ['Accepted=True', 'ResolvedRefs=True'] })],
  ['has no status from one parent', 'Progressing', route(['a', 'b'], { a: ['Accepted=True'] }), 'its parent b'],
  ['lacks its backend', 'Progressing', route(['a'], { a: ['Accepted=True', 'ResolvedRefs=False BackendNotFound'] })],
  ['is not allowed', 'Failed', route(['a'], { a: ['Accepted=False NotAllowedByListeners'] })],
  ['has left the parent that refused it', 'Ready', route(['b'], { a: ['Accepted=False'], b: ['Accepted=True'] })],
]);
const analysed = (level) => ({ status: { validationMessages: [{ level, type: { code: 'IST0101' } }] } });
judges('networking.istio.io/v1', 'VirtualService', [
  ['has an error', 'Failed', analysed('ERROR'), 'IST0101'],
  ['has a warning', 'Ready', analysed('WARNING')],
]);

judges('kafka.strimzi.io/v1beta2', 'KafkaConnector', [
  ['is being created', 'Progressing', says(`NotReady=True Creating ${LONG_AGO}`)],
  ['has a warning', 'Ready', says('Warning=True', 'Ready=True')],
  [
    'has a failed task',
    'Failed',
    { status: { ...having('Ready=True'), connectorStatus: { tasks: [{ state: 'FAILED' }] } } },
  ],
]);
const postgres = (phase, more = {}) => ({ spec: { instances: 2 }, status: { phase, readyInstances: 2, ...more } });
judges('postgresql.cnpg.io/v1', 'Cluster', [
  ['is healthy', 'Ready', postgres('Cluster in healthy state', having('Ready=True', 'LastBackupSucceeded=False'))],
  ['lacks an instance', 'Progressing', postgres('Cluster in healthy state', { readyInstances: 1 })],
  ['is failing over', 'Progressing', postgres('Failing over')],
  ['is beyond repair', 'Failed', postgres('Cluster is unrecoverable and needs manual intervention')],
]);
const search = (count, health) => ({
  spec: { nodeSets: [{ count }] },
  status: { phase: 'Ready', availableNodes: count, health },
});
judges('elasticsearch.k8s.elastic.co/v1', 'Elasticsearch', [
  ['is yellow on one node', 'Ready', search(1, 'yellow')],
  ['is yellow on three', 'Progressing', search(3, 'yellow')],
]);
judges('monitoring.coreos.com/v1', 'Prometheus', [
  ['is available', 'Ready', says('Available=True', 'Reconciled=True')],
  ['has only some pods', 'Progressing', says('Available=Degraded SomePodsNotReady', 'Reconciled=True')],
]);
judges('snapshot.storage.k8s.io/v1', 'VolumeSnapshot', [
  ['cannot be taken', 'Failed', { status: { readyToUse: false, error: { message: 'no driver' } } }, 'no driver'],
]);

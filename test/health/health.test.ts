import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { healthOf } from '../../lib/health/health.ts';
import { BUILT_IN_RULES } from '../../lib/health/kinds.ts';
import { OPERATOR_RULES } from '../../lib/health/operators/operators.ts';
import { having, JUST_NOW, judges, LONG_AGO } from './tables.ts';

const workload = (status, spec = {}) => ({
  spec: { replicas: 2, ...spec },
  status: { observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2, ...status },
});
const overdue = having('Progressing=False ProgressDeadlineExceeded');

judges('apps/v1', 'Deployment', [
  ['has rolled out', 'Ready', workload({})],
  ['is scaled to zero', 'Ready', { spec: { replicas: 0 }, status: { observedGeneration: 2 } }],
  ['failed on an earlier spec', 'Progressing', workload({ observedGeneration: 1, ...overdue }), 'latest spec'],
  ['is half updated', 'Progressing', workload({ updatedReplicas: 1 }), '1 of 2 replicas are updated'],
  ['has an old pod left', 'Progressing', workload({ replicas: 3 }), 'must still stop'],
  ['lacks a pod', 'Progressing', workload({ availableReplicas: 1 }), '1 of 2 replicas are available'],
  ['is past its deadline', 'Failed', workload(overdue), 'deadline'],
  ['was just refused a pod', 'Progressing', workload(having(`ReplicaFailure=True FailedCreate ${JUST_NOW}`))],
  ['has long been refused one', 'Failed', workload(having(`ReplicaFailure=True FailedCreate ${LONG_AGO}`))],
  ['is paused', 'Suspended', workload({}, { paused: true })],
]);

const updating = { updatedReplicas: 1, currentRevision: 'a', updateRevision: 'b' };
judges('apps/v1', 'StatefulSet', [
  ['is half updated', 'Progressing', workload(updating), '1 of 2 replicas are updated'],
  ['is not yet on one revision', 'Progressing', workload({ ...updating, updatedReplicas: 2 })],
  ['has reached its partition', 'Ready', workload(updating, { updateStrategy: { rollingUpdate: { partition: 1 } } })],
  ['updates on delete', 'Ready', workload(updating, { updateStrategy: { type: 'OnDelete' } })],
  ['waits out minReadySeconds', 'Progressing', workload({ readyReplicas: 2, availableReplicas: 0 })],
]);

const daemons = (status, spec = {}) => ({
  spec,
  status: {
    observedGeneration: 2,
    desiredNumberScheduled: 2,
    updatedNumberScheduled: 2,
    numberAvailable: 2,
    ...status,
  },
});
judges('apps/v1', 'DaemonSet', [
  ['runs everywhere', 'Ready', daemons({})],
  ['lacks a pod', 'Progressing', daemons({ numberAvailable: 1 })],
  ['is half updated', 'Progressing', daemons({ updatedNumberScheduled: 1 })],
  ['updates on delete', 'Ready', daemons({ updatedNumberScheduled: 0 }, { updateStrategy: { type: 'OnDelete' } })],
]);

judges('apps/v1', 'ReplicaSet', [
  ['has long been refused a pod', 'Failed', workload(having(`ReplicaFailure=True FailedCreate ${LONG_AGO}`))],
  ['is scaling down', 'Progressing', workload({ replicas: 3, availableReplicas: 3 })],
]);

const pod = (container, restartPolicy = 'Always') => ({
  spec: { restartPolicy },
  status: { phase: 'Running', containerStatuses: [{ name: 'web', ...container }] },
});
const exited = { terminated: { exitCode: 3 } };
const crashing = { state: { waiting: { reason: 'CrashLoopBackOff' } }, lastState: exited };
const unscheduled = (since) => ({
  status: { phase: 'Pending', ...having(`PodScheduled=False Unschedulable ${since}`) },
});
judges('v1', 'Pod', [
  ['cannot pull its image', 'Failed', pod({ state: { waiting: { reason: 'ErrImagePull' } } }), 'web cannot start'],
  ['waits in a crash loop', 'Failed', pod(crashing), 'exited with 3'],
  ['runs in a crash loop', 'Failed', pod({ state: { running: {} }, lastState: exited })],
  ['retries a task', 'Progressing', pod(crashing, 'OnFailure')],
  ['is not past its probe', 'Progressing', pod({ state: { running: {} } })],
  [
    'runs a task',
    'Progressing',
    { spec: { restartPolicy: 'Never' }, status: { phase: 'Running', ...having('Ready=True') } },
  ],
  ['was evicted', 'Failed', { status: { phase: 'Failed', reason: 'Evicted' } }, 'Evicted'],
  ['waits for a node', 'Progressing', unscheduled(JUST_NOW)],
  ['has long had no node', 'Failed', unscheduled(LONG_AGO)],
]);

judges('batch/v1', 'Job', [
  ['retries a failed pod', 'Progressing', { status: { failed: 1, active: 1 } }, '1 failed'],
  ['is about to succeed', 'Progressing', { status: having('SuccessCriteriaMet=True') }],
  ['is about to fail', 'Progressing', { status: having('FailureTarget=True') }],
  ['has failed', 'Failed', { status: having('Failed=True BackoffLimitExceeded') }, 'BackoffLimitExceeded'],
  ['was just resumed', 'Progressing', { spec: { suspend: false }, status: having('Suspended=True') }],
]);

const noMetrics = (since) => ({
  status: having('AbleToScale=True', `ScalingActive=False FailedGetResourceMetric ${since}`),
});
const annotated = JSON.stringify(having('AbleToScale=True').conditions);
judges('autoscaling/v2', 'HorizontalPodAutoscaler', [
  ['is at its limit', 'Ready', { status: having('AbleToScale=True', 'ScalingLimited=True') }],
  ['has a target of zero', 'Ready', { status: having('AbleToScale=True', 'ScalingActive=False ScalingDisabled') }],
  ['has no target', 'Failed', { status: having('AbleToScale=False FailedGetScale') }],
  ['has no metrics yet', 'Progressing', noMetrics(JUST_NOW)],
  ['has long had no metrics', 'Failed', noMetrics(LONG_AGO)],
  [
    'was read at v1',
    'Ready',
    { metadata: { annotations: { 'autoscaling.alpha.kubernetes.io/conditions': annotated } } },
  ],
]);

judges('policy/v1', 'PodDisruptionBudget', [
  ['allows no disruption', 'Ready', { status: { observedGeneration: 2, disruptionsAllowed: 0 } }],
  ['has long failed to count', 'Failed', { status: having(`DisruptionAllowed=False SyncFailed ${LONG_AGO}`) }],
]);

const ADVICE = 'add the annotation outrigger.dev/skip-wait: "true"';
judges('v1', 'PersistentVolumeClaim', [
  ['has lost its volume', 'Failed', { status: { phase: 'Lost' } }],
  ['is pending', 'Progressing', { status: { phase: 'Pending' } }, `only when its first pod comes, ${ADVICE}`],
]);

judges('networking.k8s.io/v1', 'Ingress', [['has no address', 'Progressing', {}, ADVICE]]);

judges('batch/v1', 'CronJob', [
  ['has never run', 'Ready', { status: {} }],
  ['is suspended', 'Ready', { spec: { suspend: true }, status: { lastScheduleTime: LONG_AGO } }],
]);

judges('v1', 'PersistentVolume', [
  ['waits for a claim', 'Ready', { status: { phase: 'Available' } }],
  ['could not be reclaimed', 'Failed', { status: { phase: 'Failed' } }],
]);

judges('batch/v1', 'job', [['has its kind in lower case', 'Progressing', {}]]);

judges('serving.example.com/v1', 'Service', [
  ['is custom, and not ready', 'Progressing', { status: having('Ready=False') }],
]);

const withAnnotation = (name, value, status) => ({
  metadata: { annotations: { [`outrigger.dev/${name}`]: value } },
  status,
});
judges('example.com/v1', 'Database', [
  ['has no status yet', 'Progressing', {}, 'has not written a status'],
  ['is ready', 'Ready', { status: { observedGeneration: 2, ...having('Ready=True') } }],
  ['was ready on an earlier spec', 'Progressing', { status: { observedGeneration: 1, ...having('Ready=True') } }],
  [
    'has a stale condition',
    'Progressing',
    { status: { conditions: [{ type: 'Ready', status: 'True', observedGeneration: 1 }] } },
  ],
  ['is reconciling', 'Progressing', { status: having('Ready=True', 'Reconciling=True') }],
  ['is stalled', 'Failed', { status: having('Stalled=True NoQuota') }, 'NoQuota'],
  ['is suspended before it is ready', 'Suspended', { spec: { suspend: true }, status: having('Ready=False') }],
  ['is being deleted', 'Terminating', { metadata: { deletionTimestamp: JUST_NOW } }],
  ['is not waited for', 'Ready', withAnnotation('skip-wait', 'true', having('Stalled=True'))],
  ['is waited for after all', 'Progressing', withAnnotation('skip-wait', 'false', having('Ready=False'))],
  ['misspells skip-wait', 'Failed', withAnnotation('skip-wait', 'yep'), 'must be "true" or "false"'],
  ['lacks its awaited condition', 'Progressing', withAnnotation('wait-for', 'Synced'), 'no condition Synced'],
  ['has it', 'Ready', withAnnotation('wait-for', 'condition=synced', having('Synced=True', 'Ready=False'))],
  [
    'has one of two',
    'Progressing',
    withAnnotation('wait-for', 'Synced, Busy=False', having('Synced=True', 'Busy=True')),
  ],
  ['is degraded meanwhile', 'Failed', withAnnotation('wait-for', 'Degraded=False', having('Degraded=True'))],
  ['stalls without it', 'Failed', withAnnotation('wait-for', 'Synced', having('Stalled=True'))],
  ['misspells wait-for', 'Failed', withAnnotation('wait-for', 'jsonpath={.status}'), 'must name conditions'],
]);

const operatorKinds = Object.entries(OPERATOR_RULES).flatMap(([group, kinds]) =>
  Object.keys(kinds).map((kind) => `${kind}.${group}`),
);

it('gives one short line for any object, however odd its fields', async () => {
  const key = fc.constantFrom(
    'conditions',
    'containerStatuses',
    'state',
    'type',
    'status',
    'message',
    'phase',
    'replicas',
    'parents',
    'parentRefs',
    'health',
  );
  const odd = fc.anything({
    key,
    maxDepth: 3,
    values: [fc.constantFrom(null, 1, 'Ready', 'False', 'a\n\x1b'.repeat(999))],
  });
  await fc.assert(
    fc.property(
      fc.constantFrom('Thing.example.com', ...BUILT_IN_RULES.keys(), ...operatorKinds),
      odd,
      odd,
      odd,
      (name, metadata, spec, status) => {
        const [kind, ...group] = name.split('.');
        const { message } = healthOf({ apiVersion: `${group.join('.')}/v1`, kind, metadata, spec, status });
        expect(message).toMatch(/^\P{Cc}{0,1000}$/u);
      },
    ),
    { numRuns: 2000 },
  );
});

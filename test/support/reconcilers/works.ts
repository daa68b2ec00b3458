// Works as their owners find them, for the tables of what is decided from a Work's status.
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { configMap } from '../objects.ts';

export const SINCE = '2030-01-01T00:00:00Z';

export const templateOf = (version, fields = {}) =>
  Work.spec.parse({ manifests: [configMap('app', { version })], ...fields });

export const condition = (type, holds, reason = type, message = '') => ({
  type,
  status: typeof holds === 'string' ? holds : holds ? 'True' : 'False',
  reason,
  message,
  observedGeneration: 2,
  lastTransitionTime: SINCE,
});

const APPLIED = condition('Applied', true);
const AVAILABLE = condition('Available', true);

export const entry = (name, fields = {}) => ({
  identifier: { group: '', version: 'v1', kind: 'ConfigMap', namespace: 'shop', name },
  conditions: [APPLIED, AVAILABLE],
  ...fields,
});

const differences = (values) =>
  values.map((valueInMember, index) => ({ path: `/data/k${index}`, valueInHub: 'ours', valueInMember }));

export const drifted = (name, ...values) =>
  entry(name, {
    driftDetails: { firstDriftedObservedTime: SINCE, observedDrifts: differences(values), total: values.length },
  });

export const diffed = (name, ...values) =>
  entry(name, {
    diffDetails: { firstDiffedObservedTime: SINCE, observedDiffs: differences(values), total: values.length },
  });

export const refused = (name, message = 'No.', reason = 'Forbidden') =>
  entry(name, { conditions: [condition('Applied', false, reason, message)] });

const unready = (reason, serving = false) => {
  const conditions = [APPLIED, condition('Available', false, reason, 'Not up.')];
  return {
    conditions: [...conditions, condition('Ready', false, reason, 'Not up.')],
    manifestConditions: [entry('app', { conditions, serving })],
  };
};

const failing = (reason, attempts, ...more) => ({
  conditions: [condition('Applied', false, reason, 'No.'), condition('Ready', false, reason, 'No.'), ...more],
  manifestConditions: [refused('app', 'No.', reason)],
  retry: { attempts, nextAt: '2030-01-01T00:00:08Z', lastError: 'No.' },
});

const READY = {
  conditions: [APPLIED, AVAILABLE, condition('Drifted', false), condition('Ready', true, 'Reconciled')],
  manifestConditions: [entry('app')],
};

const STATES = {
  ready: READY,
  unobserved: { ...READY, observedGeneration: 1 },
  starting: unready('Progressing'),
  upgrading: unready('Progressing', true),
  limping: unready('Degraded', true),
  down: unready('Degraded'),
  timedOut: unready('TimedOut', true),
  stumbling: failing('Forbidden', 1),
  failing: failing('Forbidden', 3),
  dead: failing('Forbidden', 10, condition('Stalled', true, 'DeadLettered')),
  unreachable: failing('ClusterUnreachable', 3),
  deleting: unready('Deleting'),
  undeletable: failing('Forbidden', 3),
};

/** The status of a Work in this state, which has reported on its present generation. */
export const statusAt = (generation, state, objects?) =>
  JSON.parse(
    JSON.stringify(workIn('a', state, { objects }).status, (key, value) =>
      key === 'observedGeneration' ? generation : value,
    ),
  );

export function workIn(cluster, state = 'ready', { template = templateOf('v1'), objects, status, metadata } = {}) {
  const going = ['deleting', 'undeletable'].includes(state) && { deletionTimestamp: SINCE };
  return {
    kind: 'Work',
    metadata: {
      namespace: 'shop',
      name: `app.${cluster}`,
      uid: `uid-${cluster}`,
      generation: 2,
      ...going,
      ...metadata,
    },
    spec: { ...template, cluster },
    status: { observedGeneration: 2, ...STATES[state], ...(objects && { manifestConditions: objects }), ...status },
  };
}

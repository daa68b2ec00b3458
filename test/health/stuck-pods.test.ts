import { expect, it } from 'vitest';
import { stuckPodOf } from '../../lib/health/stuck-pods.ts';
import { JUST_NOW, NOW } from './tables.ts';

const set = {
  apiVersion: 'apps/v1',
  kind: 'StatefulSet',
  metadata: { name: 'db', uid: 'set' },
  status: { updateRevision: 'new' },
};

function podOf(status, { revision = 'new', ...metadata } = {}) {
  const ownerReferences = [{ kind: 'StatefulSet', name: 'db', uid: 'set', controller: true }];
  const labels = { 'controller-revision-hash': revision };
  return { metadata: { name: 'db-0', labels, ownerReferences, ...metadata }, status };
}

const container = (fields) => ({ containerStatuses: [{ name: 'db', image: 'db:2', ...fields }] });
const waiting = (reason, message = '') => ({ state: { waiting: { reason, message } } });
const problemOf = (status, metadata?) => stuckPodOf(set, [podOf(status, metadata)], NOW);
const crashed = { terminated: { exitCode: 1, message: 'password=hunter2', finishedAt: JUST_NOW } };

it('says the same in each state of a crash loop, and nothing of what the container wrote', () => {
  const states = [
    { ...waiting('CrashLoopBackOff', 'back-off 20s restarting pod=db-0'), lastState: crashed },
    { state: { running: {} }, lastState: crashed },
    { state: crashed, lastState: crashed },
  ];
  expect(new Set(states.map((state) => problemOf(container({ restartCount: 3, ...state }))))).toEqual(
    new Set(['a pod is stuck: container db keeps exiting (CrashLoopBackOff)']),
  );
});

it('says the same while a pull is tried and while it backs off', () => {
  const problem = problemOf(container(waiting('ErrImagePull', 'rpc error')));
  expect(problem).toContain('cannot pull db:2');
  expect(problemOf(container(waiting('ImagePullBackOff', 'Back-off')))).toBe(problem);
});

it('says the same however many nodes refuse it', () => {
  const unscheduled = (message) =>
    problemOf({ conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }] });
  const problem = unscheduled(
    '0/3 nodes are available: 1 node(s) had a taint, 2 Insufficient cpu. preemption: 0/3 nodes.',
  );
  expect(problem).toBe('a pod is stuck: no node can take it (Unschedulable): Insufficient cpu, node(s) had a taint');
  expect(unscheduled('0/9 nodes are available: 1 Insufficient cpu, 8 node(s) had a taint.')).toBe(problem);
});

it('names what is missing from the configuration of an init container, but not the pod', () => {
  const message = 'secret "login" not found (pod: "db-0_shop(1234)", container: setup)';
  const initContainerStatuses = [{ name: 'setup', ...waiting('CreateContainerConfigError', message) }];
  expect(problemOf({ initContainerStatuses })).toMatch(
    /setup cannot start \(CreateContainerConfigError\): .*not found$/,
  );
});

it('says when the pod is of an earlier revision', () => {
  expect(problemOf(container(waiting('CrashLoopBackOff')), { revision: 'old' })).toMatch(
    /^a pod of an earlier revision/,
  );
});

it.each([
  ['is starting', container(waiting('ContainerCreating')), {}],
  ['has restarted once', container({ restartCount: 1, state: { running: {} }, lastState: crashed }), {}],
  ['has recovered', container({ ready: true, restartCount: 5, state: { running: {} }, lastState: crashed }), {}],
  ['is being deleted', container(waiting('CrashLoopBackOff')), { deletionTimestamp: JUST_NOW }],
  ['has another owner', container(waiting('CrashLoopBackOff')), { ownerReferences: [] }],
])('ignores a pod that %s', (_, status, metadata) => {
  expect(problemOf(status, metadata)).toBeUndefined();
});

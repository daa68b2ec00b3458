import { Lease } from '../../../lib/api/index.ts';
import reconciler from '../../../lib/reconcilers/operation/reconciler.ts';
import { Operation } from '../../../lib/reconcilers/operation/resource.ts';
import { openStepOf, StepClaim } from '../../../lib/worker/claim.ts';
import { createOperation } from '../../support/reconcilers/operations.ts';
import { deleteAll, hasCondition, noneOf } from './scenario.ts';

const steps = ['flash', 'verify'].map((name) => ({ name, kind: 'firmware' }));
const shows = (name, reason) => (objects) =>
  hasCondition(objects[`Operation/${name}`], 'Ready', { status: 'False', reason });
const isSettled = (operation) => Boolean(operation.metadata.labels);

// The time-outs are long so that they do not expire while the clock skips to a redelivery.
const create = (name, spec) => (user) =>
  createOperation(user.kube, user.namespace, name, { heartbeatTimeout: '1h', startTimeout: '2h', ...spec });

/** Claims the Operation's open step, as a worker does. */
const claim = (name) => async (user) => {
  const operation = await user.kube.get(Operation, user.at(name));
  user.claim = new StepClaim(operation, openStepOf(operation, ['firmware']));
  await user.claim.take(user.kube, 'worker', new Date(user.now()).toISOString());
  await user.claim.announce(user.kube, 'started');
};

const end =
  (result) =>
  async ({ kube, claim, now }) => {
    await claim.report(kube, { ...result, finishedAt: new Date(now()).toISOString() });
    await claim.announce(kube, 'ended');
  };
const succeed = end({ state: 'Succeeded' });

export const operations = {
  name: 'Operation: three on one target',
  reconcilers: [reconciler],
  kinds: [Lease],
  stages: [
    { name: 'create', act: create('first', { steps }), done: shows('first', 'WaitingForWorker') },
    { name: 'queue', act: create('second'), done: shows('second', 'Queued') },
    {
      name: 'reject',
      act: create('third', { whenBusy: 'Reject' }),
      done: (objects) => shows('third', 'TargetBusy')(objects) && isSettled(objects['Operation/third']),
    },
    { name: 'claim', act: claim('first'), done: shows('first', 'Running') },
    { name: 'first step', act: succeed, done: shows('first', 'WaitingForWorker') },
    {
      name: 'hand over',
      act: (user) => claim('first')(user).then(() => succeed(user)),
      done: (objects) =>
        hasCondition(objects['Operation/first'], 'Ready') && shows('second', 'WaitingForWorker')(objects),
    },
    {
      name: 'cancel',
      async act(user) {
        await claim('second')(user);
        await user.kube.patch(Operation, user.at('second'), { spec: { cancel: true } });
      },
      done: shows('second', 'Cancelled'),
    },
    { name: 'worker stops', act: ({ kube, claim }) => claim.announce(kube, 'ended'), done: noneOf(Lease) },
    {
      name: 'expire',
      act({ kube, at, wait }) {
        wait(2000);
        return kube.patch(Operation, at('first'), { spec: { ttlAfterFinished: '1s' } });
      },
      done: (objects) => !objects['Operation/first'],
    },
    { name: 'delete', act: deleteAll(Operation), done: noneOf(Operation) },
  ],
  async abandon(user) {
    await deleteAll(Operation)(user);
    await user.claim?.announce(user.kube, 'ended');
  },
};

export const retried = {
  name: 'Operation: retried, deleted, powered on',
  reconcilers: [reconciler],
  kinds: [Lease],
  stages: [
    {
      name: 'create',
      act: create('op', {
        steps: [
          { name: 'flash', kind: 'firmware', retries: 1, backoff: '3s' },
          { name: 'power-on', kind: 'firmware', always: true },
        ],
      }),
      done: shows('op', 'WaitingForWorker'),
    },
    {
      name: 'fail',
      async act(user) {
        await claim('op')(user);
        await end({ state: 'Failed', reason: 'StepFailed', message: 'no answer.', outputs: { task: '7' } })(user);
      },
      done: shows('op', 'WaitingForWorker'),
    },
    { name: 'retry', act: claim('op'), done: shows('op', 'Running') },
    { name: 'delete', act: deleteAll(Operation), done: shows('op', 'Stopping') },
    {
      name: 'worker stops',
      act: ({ kube, claim }) => claim.announce(kube, 'ended'),
      done: shows('op', 'WaitingForWorker'),
    },
    {
      name: 'power on',
      act: (user) => claim('op')(user).then(() => succeed(user)),
      done: (objects) => noneOf(Operation)(objects) && noneOf(Lease)(objects),
    },
  ],
  // No worker takes the step with `always`, so the Operation goes when that step has timed out.
  async abandon(user) {
    await user.kube.patch(Operation, user.at('op'), { spec: { startTimeout: '1s' } }).catch(() => {});
    await operations.abandon(user);
  },
};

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

async function succeed({ kube, claim, now }) {
  await claim.report(kube, { state: 'Succeeded', finishedAt: new Date(now()).toISOString() });
  await claim.announce(kube, 'ended');
}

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

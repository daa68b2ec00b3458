// An upgrade may come in the middle of a step. These tests use the objects that the first release left
// at such a moment, and the code with which its worker claims a step and reports on it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { Lease } from '../../lib/api/index.ts';
import reconciler from '../../lib/reconcilers/operation/reconciler.ts';
import { Operation } from '../../lib/reconcilers/operation/resource.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { conditionOf, newNamespace } from '../support/objects.ts';
import { createOperation } from '../support/reconcilers/operations.ts';
import { startRuntime } from '../support/runtime.ts';
import { Claim, openStepOf, ToldToStop } from './74a5ba8/worker-claim.mjs';

const stored = JSON.parse(readFileSync(join(import.meta.dirname, '74a5ba8/in-progress.json'), 'utf8'));
const storedOf = (kind, name?) => stored.find((each) => each.kind === kind && (!name || each.metadata.name === name));
const KINDS = ['firmware'];

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await installCrd(kube, Operation);
});

async function setUp() {
  const runtime = await startRuntime(reconciler, [c.cluster], { sweepEvery: 'off' });
  const pass = async (operation) => {
    await runtime.deliver(runtime.requestAbout(operation));
    return kube.get(Operation, operation.metadata);
  };
  const time = () => new Date(runtime.environment.now()).toISOString();
  return { ...runtime, pass, time, namespace: await newNamespace(kube) };
}

it('carries on with a step, a lock and a queue that the release left', async () => {
  const { namespace, pass, time, clock } = await setUp();
  const restore = async (name) => {
    const { metadata, spec, status } = storedOf('Operation', name);
    const { annotations, finalizers } = metadata;
    await createOperation(kube, namespace, name, spec, { annotations, finalizers });
    return kube.patch(Operation, { namespace, name }, { status }, 'status');
  };
  const [running, queued] = [await restore('running'), await restore('queued')];
  const { metadata, spec } = storedOf('Lease');
  const holderIdentity = spec.holderIdentity.replace(/[^/]+$/, running.metadata.uid);
  await kube.create(Lease, { metadata: { namespace, name: metadata.name }, spec: { ...spec, holderIdentity } });
  const [bios, bmc] = running.status.steps;
  clock.aheadMs = Date.parse(bios.heartbeatAt) - Date.now();
  expect([await pass(running), await pass(queued)]).toEqual([running, queued]);

  const steps = [{ ...bios, state: 'Succeeded', finishedAt: time() }, bmc];
  await kube.patch(Operation, running.metadata, { status: { steps } }, 'status');
  const opened = await pass(running);
  const claim = new Claim(opened, openStepOf(opened, KINDS));
  expect([claim.index, await claim.take(kube, 'bench', time())]).toEqual([1, true]);
  await claim.report(kube, { state: 'Succeeded', finishedAt: time() });
  expect(conditionOf(await pass(running), 'Ready').reason).toBe('Succeeded');
  expect(await kube.list(Lease, { namespace })).toEqual([]);
  expect(openStepOf(await pass(queued), KINDS)).toBe(0);
});

it('stops a released worker on a cancel, waits for it, and keeps the step with always from it', async () => {
  const { namespace, pass, time } = await setUp();
  const steps = [
    { name: 'flash', kind: 'firmware' },
    { name: 'power-on', kind: 'firmware', always: true },
  ];
  const operation = await pass(await createOperation(kube, namespace, 'op', { steps }));
  const claim = new Claim(operation, openStepOf(operation, KINDS));
  expect(await claim.take(kube, 'bench', time())).toBe(true);
  await kube.patch(Operation, operation.metadata, { spec: { cancel: true } });
  expect(conditionOf(await pass(operation), 'Ready').reason).toBe('Stopping');
  await expect(claim.check(kube)).rejects.toThrow(ToldToStop);

  await claim.announce(kube, 'ended');
  await kube.patch(Operation, operation.metadata, { spec: { cancel: false } });
  const opened = await pass(operation);
  expect([openStepOf(opened, KINDS), conditionOf(opened, 'Ready').message]).toEqual([
    undefined,
    'Step power-on is open to workers of kind firmware that are newer than version 0.1.0.\n' +
      'Step flash failed: the Operation was cancelled.',
  ]);
});

// With redrive and the sweep off, so that the path under test has to recover by itself.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { fromKubeconfig } from '../../lib/kube/auth/credentials.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { writeKubeconfig } from '../../lib/local/cluster/kubeconfig-file.ts';
import { freePort } from '../../lib/local/process/ports.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { Probe } from '../fixtures/probe.ts';
import { redeliverAfter } from '../support/aws/queues.ts';
import { root } from '../support/commands.ts';
import { newNamespace } from '../support/objects.ts';
import { startTestStack } from '../support/stack.ts';

let t;
beforeAll(async () => {
  t = await startTestStack({
    reconcilers: [`${root}/test/fixtures/probe.ts`],
    settings: { redriveEvery: 'off', sweepEvery: 'off' },
    timeoutSeconds: 10,
  });
  await redeliverAfter(t.stack, 15);
});
afterAll(() => t?.stop());

const probe = async (spec = {}) =>
  t.kube.create(Probe, { metadata: { namespace: await newNamespace(t.kube), name: 'p' }, spec });
const edit = (object, kube = t.kube) => kube.patch(Probe, object.metadata, { spec: { value: 'changed' } });
const expectCaughtUp = async (object) =>
  expect((await t.reaches(object, 'Ready', {}, 60_000)).status.value).toBe('changed');
const forwarderLog = () => readFileSync(join(t.stack.logs, 'hub-forwarder.log'), 'utf8');

it.each(['SIGTERM', 'SIGKILL'])('reconciles a change made while the forwarder was down after %s', async (signal) => {
  const object = await t.reaches(await probe(), 'Ready');
  await t.stack.forwarders.get('hub').stop(signal);
  expect(forwarderLog().trimEnd().split('\n').at(-1).includes('"Stopped"')).toBe(signal === 'SIGTERM');
  await edit(object);
  await t.stack.forwarders.get('hub').start();
  await expectCaughtUp(object);
});

it('reconciles a change made while SQS was down', async () => {
  const object = await t.reaches(await probe(), 'Ready');
  t.stack.sqsServer.down = true;
  await edit(object);
  await expect.poll(forwarderLog).toContain('Keys stay pending');
  expect((await t.fresh(object)).status.value).toBe('');
  t.stack.sqsServer.down = false;
  await expectCaughtUp(object);
});

it('reconciles a change made while the API server was down, and handles a request that came meanwhile', async () => {
  const [changed, requested] = [await t.reaches(await probe(), 'Ready'), await t.reaches(await probe(), 'Ready')];
  const { controlPlane } = t.stack.members[0];
  await controlPlane.stopApiServer();
  await new Outbox(t.stack.sqs, 'outrigger').enqueue([
    requestFor({ ...requested.metadata, reconciler: 'probe', cluster: 'hub' }, 'manual'),
  ]);
  await expect.poll(() => t.reconcilesOf(requested).at(-1).outcome).toBe('unrecorded');

  // The change goes in through a second server on the same etcd, which the stack knows nothing of.
  const kubeconfig = join(t.stack.logs, 'side.kubeconfig');
  writeKubeconfig(kubeconfig, [await controlPlane.startApiServer(await freePort())]);
  await edit(changed, new Cluster('side', fromKubeconfig({ kubeconfig })).client());
  await controlPlane.stopApiServer();
  await controlPlane.startApiServer();

  await expectCaughtUp(changed);
  await expect.poll(() => t.reconcilesOf(requested).at(-1).outcome, { timeout: 45_000 }).toBe('ready');
  expect(t.sent.filter(({ queue }) => queue.includes('_dead'))).toEqual([]);
});

it('delivers a message again after its function has crashed', async () => {
  const object = await probe({ act: 'crash', value: 'changed' });
  await expectCaughtUp(object);
  expect([t.sentFor(object).length, (await t.fresh(object)).status.count]).toEqual([1, 1]);
});

it("stops a reconcile before the function's time-out, and resumes it", async () => {
  const object = await probe({ act: 'hang', value: 'changed' });
  await expectCaughtUp(object);
  await expect.poll(() => t.reconcilesOf(object).map(({ reason }) => reason)).toEqual(['Resuming', 'Reconciled']);
});

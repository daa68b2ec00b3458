// Measures what AWS would meter for each kind of event, with real Works. Events are caused one at a
// time, so that none shares a batch.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../../lib/local/until.ts';
import { timerFor } from '../../../lib/queue/message.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { appOf, isReady, newTenant } from '../works/tenant.ts';
import { startMeter, zeroUsage } from './meter.ts';

const WORKS = 10;

/**
 * Resolves to the mean usage of each kind of event, and the number of custom metrics that were
 * emitted, apart from those that are per cluster.
 */
export async function measureUsage(rig) {
  const { stack, kube } = rig;
  const outbox = new Outbox(stack.sqs, stack.settings.name);
  const tenant = await newTenant(rig);
  const keys = Array.from({ length: WORKS }, (_, index) => tenant.keyOf(`w${index}`));
  const ready = (key) => until(`${key.name} to be ready`, async () => isReady(await kube.get(Work, key)));

  using meter = startMeter(rig);
  const mean = async (cause) => {
    await meter.quiet();
    meter.usage = zeroUsage();
    for (const key of keys) {
      const { invocations } = meter.usage;
      await cause(key);
      await until('an invocation', () => meter.usage.invocations > invocations);
      await meter.quiet();
    }
    return Object.fromEntries(Object.entries(meter.usage).map(([name, total]) => [name, total / WORKS]));
  };

  const change = await (async () => {
    await using _ = await rig.forwarder();
    for (const { name } of keys) await tenant.create(name, appOf(name, 1));
    await Promise.all(keys.map(ready));
    return await mean(async (key) => {
      await tenant.edit(key.name, appOf(key.name, 2));
      await ready(key);
    });
  })();
  // While those rollouts were waiting, they set timers up to 30 s ahead. Let them all fire.
  await sleep(31_000);

  // The benchmark itself sends the request or timer that starts these events. In a deployment that
  // send is part of an earlier event, so it is not counted here.
  const withoutOwnSend = (usage, timers = 0) => ({ ...usage, sends: usage.sends - 1, timers: usage.timers - timers });
  const check = withoutOwnSend(await mean((key) => tenant.check(key.name)));
  const dueAt = Date.now();
  const merging = timerFor({ ...keys[0], name: 'gone' }, 'check', dueAt);
  meter.usage = zeroUsage();
  await outbox.release([merging]);
  await until('the first timer, with which SQS merges the later ones', () => meter.usage.invocations > 0);
  const timer = withoutOwnSend(await mean(() => outbox.delay([{ ...merging, routine: true }], dueAt)), 1);
  const heartbeat = await mean(() =>
    outbox.heartbeat('work', { v: 1, type: 'heartbeat', cluster: 'hub', watching: [] }),
  );

  await stack.functions.get('sweep').invoke({ spread: '1s' });
  await stack.functions.get('redrive').invoke({});
  await meter.quiet();
  const workBytes = JSON.stringify(await kube.get(Work, keys[0])).length;
  return { events: { change, check, timer, heartbeat }, metrics: meter.series.size, workBytes };
}

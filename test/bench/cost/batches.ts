// What a periodic check costs in a fleet of 10,000 Works, whose timers share batches.
//
// Such a fleet has 17 checks a second. So do 2,000 Works that are checked every two minutes, and that lets
// several rounds be run. Checks have fixed slots, so only the Works whose slots fall within one half-minute are
// created, and that half-minute is metered.
import { setTimeout as sleep } from 'node:timers/promises';
import { PurgeQueueCommand } from '@aws-sdk/client-sqs';
import { COMMON_PERIOD_MS, offsetIn } from '../../../lib/core/schedule.ts';
import { timerFor } from '../../../lib/queue/message.ts';
import { timerQueues } from '../../../lib/queue/names.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';
import { forEachConcurrently } from '../numbers.ts';
import { appOf, newTenant } from '../works/tenant.ts';
import { startMeter } from './meter.ts';

export const BATCHED_WORKS = 10_000;
const PERIOD_MS = 120_000;
const WINDOW_MS = 30_000;
/** Long enough to install the Works. */
const LEAD_MS = 100_000;
/** Timers that have shared a batch come due together again, so batches fill over the first rounds. */
const ROUNDS = 4;

/**
 * Resolves to the usage of one check in the last round, with its timer and its share of the hourly sweep's
 * timers, and to the fill of the batches in each round.
 */
export async function measureBatchedCheck(rig) {
  const { stack } = rig;
  const tenant = await newTenant(rig);
  const outbox = new Outbox(stack.sqs, stack.settings.name);
  const firstAt = Math.ceil((Date.now() + LEAD_MS) / WINDOW_MS) * WINDOW_MS;
  const offsetOf = (name) => offsetIn(tenant.keyOf(name), PERIOD_MS) - (firstAt % PERIOD_MS);
  const names = Array.from(
    { length: (BATCHED_WORKS * PERIOD_MS) / COMMON_PERIOD_MS },
    (_, index) => `w${index}`,
  ).filter((name) => offsetOf(name) >= 0 && offsetOf(name) < WINDOW_MS);
  {
    await using _ = await rig.forwarder();
    // The Services are headless, since the cluster has too few addresses.
    const create = (name) => tenant.create(name, appOf(name, 1, { clusterIP: 'None' }), { checkInterval: '2m' });
    await tenant.spentOn((from) =>
      forEachConcurrently(names, create).then(() => tenant.readyCount(names.length, from)),
    );
  }

  // Installing has left several timers for each Work. At rest it has one.
  const QueueUrl = stack.sqs.url(timerQueues(stack.settings.name).queue);
  await stack.sqs.client.send(new PurgeQueueCommand({ QueueUrl }));
  await tenant.quiet();
  await tenant.spentOn(() => tenant.check(...names));
  if (Date.now() > firstAt - 2000) throw new Error('Installing the Works took too long for this measure.');

  const rounds = [];
  for (let startsAt = firstAt; rounds.length < ROUNDS; startsAt += PERIOD_MS) {
    // Every sixth check is joined by a timer of the sweep.
    const swept = names.filter((_, index) => index % 6 === rounds.length);
    const timerOf = (name) => ({ ...timerFor(tenant.keyOf(name), 'sweep', startsAt + offsetOf(name)), routine: true });
    await outbox.delay(swept.map(timerOf), Date.now());
    await sleep(startsAt - 1000 - Date.now());
    using meter = startMeter(rig, { isBusy: true });
    await sleep(WINDOW_MS);
    await tenant.quiet(7000);
    const { reconciles } = meter.usage;
    if (reconciles !== names.length) throw new Error(`${names.length} Works had ${reconciles} checks.`);
    rounds.push(meter.usage);
  }
  const fills = rounds.map(({ reconciles, batches }) => reconciles / batches);
  const usage = Object.entries(rounds.at(-1)).map(([name, total]) => [name, total / names.length]);
  return { ...Object.fromEntries(usage), fills, ms: await msPerCheck(rig, tenant, names, Math.floor(fills.at(-1))) };
}

/**
 * In a round the invocations wait for each other's cores, which they do not on Lambda. So batches of the measured
 * size are timed one at a time, as the other events are.
 */
async function msPerCheck(rig, tenant, names, fill) {
  const outbox = new Outbox(rig.stack.sqs, rig.stack.settings.name);
  using meter = startMeter(rig);
  for (let batch = 0; batch < 10; batch++) {
    const timerOf = (name) => ({ ...timerFor(tenant.keyOf(name), 'check', Date.now()), routine: true });
    await tenant.spentOn(() => outbox.delay(names.slice(batch * fill, (batch + 1) * fill).map(timerOf), Infinity), 500);
  }
  return meter.usage.ms / meter.usage.reconciles;
}

// How many of another namespace's reconciles end between an edit and the end of its own reconcile.
import { setTimeout as sleep } from 'node:timers/promises';
import { configMap } from '../../support/objects.ts';
import { forEachConcurrently, timeMs } from '../numbers.ts';
import { newTenant } from './tenant.ts';

/** How long after the flood or the restart each run makes its edit. */
const DELAYS_MS = [0, 300, 700];

/**
 * For a namespace that creates `count` Works, and then for a forwarder that starts with those settled. It
 * resolves to the worst of three edits each. The rig must have no other Works.
 */
export async function measureOrder(rig, count) {
  const { seen } = rig;
  const [quiet, busy] = [await newTenant(rig), await newTenant(rig)];
  let version = 0;
  const editAfter = async (delayMs, name) => {
    await sleep(delayMs);
    const from = seen.reconciles.length;
    const ms = await timeMs(async () => {
      await quiet.edit(name, [configMap(name, { version: `${++version}` })]);
      await quiet.readyCount(1, from);
    });
    const lines = seen.reconciles.slice(from);
    const own = lines.findIndex((line) => line.includes(`"name":"${name}"`));
    return { ahead: lines.slice(0, own).filter((line) => line.includes(busy.namespace)).length, ms };
  };
  const worstOf = (runs) => ({
    ahead: Math.max(...runs.map(({ ahead }) => ahead)),
    ms: Math.max(...runs.map(({ ms }) => ms)),
  });

  const floodRuns = [];
  let flood;
  {
    await using forwarder = await rig.forwarder();
    for (const delayMs of DELAYS_MS) await quiet.create(`after-${delayMs}`, [configMap(`after-${delayMs}`)]);
    await quiet.readyCount(DELAYS_MS.length, 0);
    await quiet.quiet();
    const names = Array.from({ length: count }, (_, index) => `w${index}`);
    const { requests, wallMs } = await busy.spentOn(async (from) => {
      await forEachConcurrently(names, (name) => busy.create(name, [configMap(name, { k: 'v' })]));
      for (const delayMs of DELAYS_MS) floodRuns.push(await editAfter(delayMs, `after-${delayMs}`));
      await busy.readyCount(count, from);
    });
    flood = { ...worstOf(floodRuns), requests, allMs: wallMs, megabytes: forwarder.peakMegabytes() };
  }

  const restartRuns = [];
  let megabytes = 0;
  for (const delayMs of DELAYS_MS) {
    await quiet.quiet();
    await using forwarder = await rig.forwarder();
    await forwarder.ready();
    restartRuns.push(await editAfter(delayMs, `after-${delayMs}`));
    megabytes = Math.max(megabytes, forwarder.peakMegabytes());
  }
  return { flood, restart: { ...worstOf(restartRuns), megabytes } };
}

import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { mapByRank } from '../../lib/apply/scheduling.ts';

const objects = (kind, count) =>
  Array.from({ length: count }, (_, index) => ({ name: `${kind} ${index}`, identifier: { group: '', kind } }));

it('works on four objects at a time, and finishes one rank before it begins the next', async () => {
  const items = [...objects('Namespace', 2), ...objects('ConfigMap', 6)];
  const running = new Set();
  let most = 0;
  const results = await mapByRank(items, async (item) => {
    running.add(item);
    most = Math.max(most, running.size);
    expect(new Set([...running].map(({ identifier }) => identifier.kind)).size).toBe(1);
    await nextTurn();
    running.delete(item);
    return item.name;
  });
  expect([results, most]).toEqual([items.map(({ name }) => name), 4]);
});

it('starts no more after a failure, and rejects only when the calls in flight have ended', async () => {
  const items = [...objects('Namespace', 6), ...objects('ConfigMap', 1)];
  const ended = [];
  const mapping = mapByRank(items, async (item) => {
    await nextTurn();
    if (item === items[0]) throw new Error('unreachable');
    await nextTurn();
    ended.push(item);
  });
  await expect(mapping).rejects.toThrow('unreachable');
  expect(ended).toEqual(items.slice(1, 4));
});

it('returns the results of the first objects when no more may be started', async () => {
  const items = objects('ConfigMap', 10);
  let started = 0;
  const results = await mapByRank(
    items,
    async (item) => item,
    () => started++ < 6,
  );
  expect(results).toEqual(items.slice(0, 6));
});

// What edits cost: the delay until status follows, the API requests for each, and the number of
// reconciles that a burst of them causes.
import { setTimeout as sleep } from 'node:timers/promises';
import { MetadataWatch } from '../../lib/kube/watch.ts';
import { until } from '../../lib/local/until.ts';
import { Counter } from './counter.ts';
import { startInformerController } from './informer.ts';
import { median } from './numbers.ts';

const EDITS = 101;

/** The median time from sending an edit to seeing its status on a watch, each on an object of its own. */
async function editToStatus({ cluster, refs, edit }) {
  const stopping = new AbortController();
  const eventCounts = new Map();
  let onEvent = () => {};
  const watch = new MetadataWatch(cluster, {
    kind: Counter,
    summarize: ({ name }) => name,
    observe: (_, name) => onEvent(eventCounts.set(name, (eventCounts.get(name) ?? 0) + 1)),
  });
  const watching = watch.run(stopping.signal);
  await until('the watch', () => watch.state.phase === 'watching');
  const times = [];
  for (const ref of refs.slice(0, EDITS)) {
    // The watch reports an object three times: in its first list, for the edit, and for the status.
    const written = new Promise((resolve) => {
      onEvent = () => eventCounts.get(ref.name) === 3 && resolve();
    });
    const startedAt = performance.now();
    await Promise.all([edit(ref), written]);
    times.push(performance.now() - startedAt);
    await sleep(20);
  }
  stopping.abort();
  await watching;
  return median(times);
}

export async function measureEdits(rig) {
  const { refs, seen } = rig;
  const informerMs = await (async () => {
    await using _ = await startInformerController(rig.stack.env.KUBECONFIG);
    return await editToStatus(rig);
  })();

  const countRequestsPerObject = async (action, count) => {
    const before = await rig.requests();
    await action();
    const after = await rig.requests();
    return { reads: (after.reads - before.reads) / count, writes: (after.writes - before.writes) / count };
  };

  seen.reconciles.length = 0;
  await using forwarder = await rig.forwarder();
  await rig.reconciled(refs.length);
  await forwarder.idle();
  // After sending a request for an object, the forwarder holds the next one back for a second.
  await sleep(1500);
  const outriggerMs = await editToStatus(rig);

  const some = refs.slice(-100);
  const touching = (change) => async () => {
    seen.reconciles.length = 0;
    for (const ref of some) await change(ref);
    await rig.reconciled(some.length);
  };
  const changed = await countRequestsPerObject(touching(rig.edit), some.length);
  const label = (ref) => rig.kube.patch(Counter, ref, { metadata: { labels: { touched: 'yes' } } });
  const unchanged = await countRequestsPerObject(touching(label), some.length);

  seen.reconciles.length = 0;
  const startedAt = performance.now();
  let last;
  for (let index = 0; index < 1000; index++) {
    await sleep(Math.max(startedAt + index * 10 - performance.now(), 0));
    last = await rig.edit(refs[EDITS]);
  }
  const burstSeconds = (performance.now() - startedAt) / 1000;
  await until(
    'the last edit',
    async () => (await rig.kube.get(Counter, last.metadata)).status.value === last.spec.value,
  );
  await sleep(2000);
  return { informerMs, outriggerMs, changed, unchanged, burstSeconds, burstReconciles: seen.reconciles.length };
}

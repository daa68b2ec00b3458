// How fast many objects converge. Each contender starts with every object's status out of date, and
// its result is verified.
import { Counter, statusOf } from './counter.ts';
import { startInformerController } from './informer.ts';
import { forEachConcurrently, timeMs } from './numbers.ts';

const CONTENDERS = {
  /** No controller at all: one read and one status patch for each object. */
  bare: ({ kube, refs }) =>
    timeMs(() =>
      forEachConcurrently(refs, async (ref) => {
        const object = await kube.get(Counter, ref);
        const { resourceVersion } = object.metadata;
        await kube.patch(Counter, ref, { metadata: { resourceVersion }, status: statusOf(object) }, 'status');
      }),
    ),

  async informer({ stack, refs }) {
    const done = Promise.withResolvers();
    let left = refs.length;
    const startedAt = performance.now();
    await using _ = await startInformerController(stack.env.KUBECONFIG, () => --left === 0 && done.resolve());
    await done.promise;
    return performance.now() - startedAt;
  },

  /** The time includes starting the forwarder's process. */
  async outrigger(rig, memory = []) {
    rig.seen.reconciles.length = 0;
    const startedAt = performance.now();
    await using forwarder = await rig.forwarder();
    await rig.reconciled(rig.refs.length);
    memory.push(forwarder.peakMegabytes());
    return performance.now() - startedAt;
  },
};

/**
 * Resolves to the time taken, in milliseconds. The forwarder's peak memory is pushed to `memory`.
 */
export async function converge(rig, contender, count, memory?) {
  await rig.makeStale(count);
  const ms = await CONTENDERS[contender](rig, memory);
  await rig.verify();
  return ms;
}

// How a long list of objects is worked through: a few at a time, and never into the deadline.
import type { CallOptions, Kube } from '../api/kube.ts';
import type { ApplyContext } from './context.ts';
import type { Identifier } from './manifests/identity.ts';
import { rankOf } from './manifests/order.ts';

const AT_ONCE = 4;
const SMALLEST_CHUNK = 20;

/**
 * Side by side within a rank, and one rank after the other. When it rejects, nothing is still running. Once `goOn` is
 * false no more are begun, so the results are those of the first items.
 */
export async function mapByRank<T extends { identifier: Identifier }, Result>(
  items: readonly T[],
  work: (item: T) => Promise<Result>,
  goOn: () => boolean = () => true,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const rank of Map.groupBy(items.entries(), ([, { identifier }]) => rankOf(identifier)).values()) {
    const lane = async (): Promise<void> => {
      for (let next = rank.shift(); next && goOn(); next = rank.shift()) results[next[0]] = await work(next[1]);
    };
    for (const end of await Promise.allSettled(Array.from({ length: AT_ONCE }, lane))) {
      if (end.status === 'rejected') throw end.reason;
    }
  }
  return results;
}

/** A test that holds until that share of the time which is left now has been used. */
export function withinShareOfTime(context: ApplyContext, share: number): () => boolean {
  const until = context.remainingMs() * (1 - share);
  return () => context.remainingMs() >= until;
}

/** A write was still under way when its time was up. It may have landed. */
export class WriteCutOffError extends Error {
  override readonly name = 'WriteCutOffError';
}

/** Aborts a little before the deadline, so that a slow admission webhook cannot take the pass's results with it. */
export function startWriteCutOff(context: ApplyContext): { signal: AbortSignal } & Disposable {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(new WriteCutOffError()), context.remainingMs() * 0.9);
  return { signal: controller.signal, [Symbol.dispose]: () => clearTimeout(timer) };
}

/** The site, with these options on each of the account's writes. */
export function withCallOptions(context: ApplyContext, call: CallOptions): ApplyContext {
  const kube = context.target.asAccount;
  const asAccount: Kube = {
    get: (kind, ref) => kube.get(kind, ref),
    list: (kind, selector) => kube.list(kind, selector),
    discover: (apiVersion, kind) => kube.discover(apiVersion, kind),
    discoverAnyVersion: (group, kind) => kube.discoverAnyVersion(group, kind),
    create: (kind, object, options) => kube.create(kind, object, { ...call, ...options }),
    apply: (kind, object, options) => kube.apply(kind, object, { ...call, ...options }),
    patch: (kind, ref, patch, subresource, options) =>
      kube.patch(kind, ref, patch, subresource, { ...call, ...options }),
    delete: (kind, ref, options) => kube.delete(kind, ref, { ...call, ...options }),
  };
  return { ...context, target: { ...context.target, asAccount } };
}

/**
 * Yields each group in chunks that should take half the time left, and stops when not even a small one would fit. The
 * first always comes. A fifth of the time is left to whatever follows.
 */
export function* chunksWithinDeadline<T>(context: ApplyContext, groups: readonly (readonly T[])[]): Generator<T[]> {
  const reserve = context.remainingMs() / 5;
  let msEach = 0;
  for (const group of groups) {
    for (let start = 0; start < group.length; ) {
      const before = context.remainingMs();
      const fitting = msEach > 0 ? Math.floor((before - reserve) / 2 / msEach) : SMALLEST_CHUNK;
      if (fitting < Math.min(SMALLEST_CHUNK, group.length - start)) return;
      // Growing by steps, since a few objects say little about the next hundreds.
      const chunk = group.slice(start, start + Math.min(fitting, SMALLEST_CHUNK + 3 * start));
      yield chunk;
      start += chunk.length;
      msEach = (before - context.remainingMs()) / Math.max(chunk.length, SMALLEST_CHUNK);
    }
  }
}

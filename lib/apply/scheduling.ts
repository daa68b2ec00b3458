// How a long list of objects is worked through: a few at a time, in dependency order, and stopping
// before the invocation's deadline.
import pMap, { pMapSkip } from 'p-map';
import type { CallOptions, Kube } from '../api/kube.ts';
import type { ApplyContext } from './context.ts';
import type { Identifier } from './manifests/identity.ts';
import { rankOf } from './manifests/order.ts';

const CONCURRENCY = 4;
const SMALLEST_CHUNK = 20;

/**
 * Runs `work` on the items of one rank (see `rankOf`) concurrently, and on one rank after the
 * other. After a failure no more items are started, and it rejects once those in flight have ended.
 *
 * No more are started either once `mayStart` returns false, which it must then go on doing. For
 * items that are sorted by rank, the results are then those of the first items.
 */
export async function mapByRank<T extends { identifier: Identifier }, Result>(
  items: readonly T[],
  work: (item: T) => Promise<Result>,
  mayStart: () => boolean = () => true,
): Promise<Result[]> {
  const results: Result[] = [];
  // `pMap` would reject while other calls are still in flight, so errors are collected and thrown
  // afterwards.
  const errors: unknown[] = [];
  const run = async (item: T): Promise<Result | typeof pMapSkip> => {
    if (errors.length > 0 || !mayStart()) return pMapSkip;
    try {
      return await work(item);
    } catch (error) {
      errors.push(error);
      return pMapSkip;
    }
  };
  for (const rank of Map.groupBy(items, ({ identifier }) => rankOf(identifier)).values()) {
    results.push(...(await pMap(rank, run, { concurrency: CONCURRENCY })));
    if (errors.length > 0) throw errors[0];
  }
  return results;
}

/**
 * A `mayStart` for `mapByRank`, which is true until that share of the time now left has been used.
 */
export function withinShareOfTime(context: ApplyContext, share: number): () => boolean {
  const until = context.remainingMs() * (1 - share);
  return () => context.remainingMs() >= until;
}

/** A write was aborted because time ran out. The server may have carried it out all the same. */
export class WriteCutOffError extends Error {
  override readonly name = 'WriteCutOffError';
}

/**
 * A signal for writes that aborts a little before the deadline. A write that hangs in a slow
 * admission webhook then still leaves time to save the results of the pass.
 */
export function startWriteCutOff(context: ApplyContext): { signal: AbortSignal } & Disposable {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(new WriteCutOffError()), context.remainingMs() * 0.9);
  return { signal: controller.signal, [Symbol.dispose]: () => clearTimeout(timer) };
}

/** A copy of the context in which each of the account's writes has these options. None can undo a dry run. */
export function withCallOptions(context: ApplyContext, call: CallOptions & { dryRun?: true }): ApplyContext {
  const kube = context.target.asAccount;
  const merged = <Options extends object>(options: Options | undefined): Options =>
    ({ ...call, ...options, ...(call.dryRun && { dryRun: true }) }) as Options;
  const asAccount: Kube = {
    get: (kind, ref) => kube.get(kind, ref),
    list: (kind, selector) => kube.list(kind, selector),
    discover: (apiVersion, kind) => kube.discover(apiVersion, kind),
    discoverAnyVersion: (group, kind) => kube.discoverAnyVersion(group, kind),
    create: (kind, object, options) => kube.create(kind, object, merged(options)),
    apply: (kind, object, options) => kube.apply(kind, object, merged(options)),
    patch: (kind, ref, patch, subresource, options) => kube.patch(kind, ref, patch, subresource, merged(options)),
    delete: (kind, ref, options) => kube.delete(kind, ref, merged(options)),
  };
  return { ...context, target: { ...context.target, asAccount } };
}

/**
 * Yields each group in chunks, sized by the speed so far to take half of the time left, and stops
 * when not even a small chunk would fit. The first chunk is always yielded, so that every
 * invocation makes progress. A fifth of the time is reserved for whatever follows. Only a small
 * chunk may take more than `longestMs`.
 */
export function* chunksWithinDeadline<T>(
  context: ApplyContext,
  groups: readonly (readonly T[])[],
  longestMs = Infinity,
): Generator<T[]> {
  const reserveMs = context.remainingMs() / 5;
  let msPerItem = 0;
  for (const group of groups) {
    for (let start = 0; start < group.length; ) {
      const before = context.remainingMs();
      const fitting = msPerItem > 0 ? Math.floor((before - reserveMs) / 2 / msPerItem) : SMALLEST_CHUNK;
      if (fitting < Math.min(SMALLEST_CHUNK, group.length - start)) return;
      // Chunks grow gradually, since the speed of a few objects says little about the next
      // hundreds.
      const largest = Math.min(SMALLEST_CHUNK + 3 * start, Math.max(Math.floor(longestMs / msPerItem), SMALLEST_CHUNK));
      const chunk = group.slice(start, start + Math.min(fitting, largest));
      yield chunk;
      start += chunk.length;
      msPerItem = (before - context.remainingMs()) / Math.max(chunk.length, SMALLEST_CHUNK);
    }
  }
}

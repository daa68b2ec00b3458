export const CONCURRENCY = 16;

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export async function timeMs(action) {
  const startedAt = performance.now();
  await action();
  return performance.now() - startedAt;
}

/** Calls `action` for each item, `CONCURRENCY` at a time. */
export async function forEachConcurrently(items, action) {
  const waiting = items.values();
  const worker = async () => {
    for (const item of waiting) await action(item);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, worker));
}

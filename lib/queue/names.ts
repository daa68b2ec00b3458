/** A queue, and the queue that takes what it cannot deliver. */
export interface QueuePair {
  queue: string;
  deadLetters: string;
}

/** FIFO, so that an object is reconciled by one invocation at a time. */
export function workQueues(deployment: string, reconciler: string): QueuePair {
  return { queue: `${deployment}-${reconciler}.fifo`, deadLetters: `${deployment}-${reconciler}_dead.fifo` };
}

/** Standard, because FIFO cannot delay a single message. */
export function timerQueues(deployment: string): QueuePair {
  return { queue: `${deployment}-timers`, deadLetters: `${deployment}-timers_dead` };
}

/** A deployment's lanes. The timers' has no reconciler. */
export function queuePairsOf(settings: {
  name: string;
  reconcilers: readonly { name: string }[];
}): (QueuePair & { reconciler?: string })[] {
  return [
    ...settings.reconcilers.map(({ name }) => ({ ...workQueues(settings.name, name), reconciler: name })),
    timerQueues(settings.name),
  ];
}

export function isFifo(queue: string): boolean {
  return queue.endsWith('.fifo');
}

/** The names of a queue and of its dead-letter queue. */
export interface QueuePair {
  queue: string;
  deadLetters: string;
}

/** A work queue is FIFO, so that an object is reconciled by one invocation at a time. */
export function workQueues(deployment: string, reconciler: string): QueuePair {
  return { queue: `${deployment}-${reconciler}.fifo`, deadLetters: `${deployment}-${reconciler}_dead.fifo` };
}

/** The timer queue is a standard queue, because a FIFO queue cannot delay a single message. */
export function timerQueues(deployment: string): QueuePair {
  return { queue: `${deployment}-timers`, deadLetters: `${deployment}-timers_dead` };
}

/** All of a deployment's queues. `reconciler` is set on every pair but the timers'. */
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

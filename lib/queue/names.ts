/** A queue, and the queue that takes what it cannot deliver. */
export interface Lane {
  queue: string;
  deadLetters: string;
}

/** FIFO, so that an object is reconciled by one invocation at a time. */
export function workLane(deployment: string, reconciler: string): Lane {
  return { queue: `${deployment}-${reconciler}.fifo`, deadLetters: `${deployment}-${reconciler}_dead.fifo` };
}

/** Standard, because FIFO cannot delay a single message. */
export function timerLane(deployment: string): Lane {
  return { queue: `${deployment}-timers`, deadLetters: `${deployment}-timers_dead` };
}

/** A deployment's lanes. The timers' has no reconciler. */
export function lanesOf(settings: {
  name: string;
  reconcilers: readonly { name: string }[];
}): (Lane & { reconciler?: string })[] {
  return [
    ...settings.reconcilers.map(({ name }) => ({ ...workLane(settings.name, name), reconciler: name })),
    timerLane(settings.name),
  ];
}

export function isFifo(queue: string): boolean {
  return queue.endsWith('.fifo');
}

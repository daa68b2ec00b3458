// How a reconcile is cut short by something other than the reconciler: the fleet pause, or a
// concurrent change to the object.
//
// Whoever notices the cause records it in the attempt's `Interruptions` as a typed value, and the
// runtime reads it from there. The outcome never depends on what the reconciler catches, throws or
// returns afterwards.

/** Why an attempt's result no longer counts. `reconcileKey` decides what follows from each. */
export type Interruption =
  /** The reconcile needs a cluster to which changes are paused. */
  | { type: 'fleetPaused'; cluster: string }
  /** The object was edited, replaced or deleted. That change sends its own reconcile request. */
  | { type: 'superseded' }
  /** Another writer changed the shared status on which the reconciler based its decision. */
  | { type: 'contended' };

export function describeInterruption(interruption: Interruption): string {
  switch (interruption.type) {
    case 'fleetPaused':
      return `Changes to cluster ${interruption.cluster} are paused.`;
    case 'superseded':
      return 'The object was edited, replaced or deleted during this reconcile.';
    case 'contended':
      return 'Others kept writing the status.';
  }
}

/**
 * What `target` or `saveStatus` throws at the reconciler, so that it does not carry on as if the call had
 * worked, and so that its `finally` blocks run. The runtime draws no conclusion from this error.
 */
export class InterruptedError extends Error {
  override readonly name = 'InterruptedError';

  constructor(interruption: Interruption) {
    super(describeInterruption(interruption));
  }
}

/**
 * What has interrupted one attempt.
 *
 * An interruption leaves the reconciler's clients and its `signal` alone. A `finally` block can
 * therefore still release a lock, and a reconciler that catches the pause of one cluster can still
 * serve the others. No client for a paused cluster is ever handed out.
 */
export class Interruptions {
  #objectChanged: Interruption | undefined;
  #fleetPaused: Interruption | undefined;

  /** Set once the object has moved on. Nothing more may then be written to it. */
  get objectChanged(): Interruption | undefined {
    return this.#objectChanged;
  }

  /** The one that decides what follows. A change to the object outranks a pause. */
  get cause(): Interruption | undefined {
    return this.#objectChanged ?? this.#fleetPaused;
  }

  /** Returns its argument. */
  record(interruption: Interruption): Interruption {
    if (interruption.type === 'fleetPaused') this.#fleetPaused = interruption;
    else this.#objectChanged ??= interruption;
    return interruption;
  }
}

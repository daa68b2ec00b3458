import type { Timer } from './message.ts';
import type { Refusals } from './outbox.ts';

/** One slow reconcile holds up the others' timers for no longer than this. */
const LONGEST_WAIT_MS = 250;

/** One reconcile's share in a `TimerBatch`. Dispose of it when the reconcile ends. */
export interface TimerSeat extends Disposable {
  send(timer: Timer): Promise<Refusals>;
}

/** Sends the timers of reconciles that run side by side in one request, where each would make its own. */
export class TimerBatch {
  readonly #send: (timers: Timer[]) => Promise<Refusals>;
  /** The reconciles that may yet bring a timer. */
  readonly #awaited = new Set<TimerSeat>();
  #gathered: { timers: Timer[]; sent: PromiseWithResolvers<Refusals>; limit: NodeJS.Timeout } | undefined;

  constructor(send: (timers: Timer[]) => Promise<Refusals>) {
    this.#send = send;
  }

  join(): TimerSeat {
    const leave = (): void => {
      this.#awaited.delete(seat);
      if (this.#awaited.size === 0) this.#flush();
    };
    const seat: TimerSeat = {
      [Symbol.dispose]: leave,
      send: async (timer) => {
        this.#gathered ??= {
          timers: [],
          sent: Promise.withResolvers(),
          limit: setTimeout(() => this.#flush(), LONGEST_WAIT_MS),
        };
        const { timers, sent } = this.#gathered;
        const index = timers.push(timer) - 1;
        leave();
        return [(await sent.promise)[index]];
      },
    };
    this.#awaited.add(seat);
    return seat;
  }

  #flush(): void {
    if (!this.#gathered) return;
    const { timers, sent, limit } = this.#gathered;
    this.#gathered = undefined;
    clearTimeout(limit);
    sent.resolve(this.#send(timers));
  }
}

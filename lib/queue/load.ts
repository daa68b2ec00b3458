// How busy a work queue is, for the senders that hold back what can wait. SQS's counts may lag by up
// to a minute, so no sender relies on them for progress: a wrong count only changes the order of work.
import { DEFAULT_CONCURRENCY, type Settings } from '../core/settings.ts';
import { workQueues } from './names.ts';
import { BATCH_LIMIT, type Sqs } from './sqs.ts';

/** In messages. */
export interface QueueLoad {
  waiting: number;
  inFlight: number;
  /** How many the function can have in flight. */
  capacity: number;
}

/** Rejects if SQS does not answer, or the role may not ask. */
export type LoadReader = (reconciler: string) => Promise<QueueLoad>;

export function loadReaderOf(sqs: Sqs, { name, concurrencyOf }: Settings): LoadReader {
  return async (reconciler) => {
    const { visible, inFlight } = await sqs.readState(workQueues(name, reconciler).queue);
    return { waiting: visible, inFlight, capacity: (concurrencyOf?.[reconciler] ?? DEFAULT_CONCURRENCY) * BATCH_LIMIT };
  };
}

/** A reader that asks about each queue at most once in `ms`. */
export function withReuse(readLoad: LoadReader, ms: number): LoadReader {
  const latest = new Map<string, { at: number; load: Promise<QueueLoad> }>();
  return (reconciler) => {
    const known = latest.get(reconciler);
    if (known && Date.now() - known.at < ms) return known.load;
    const load = readLoad(reconciler);
    latest.set(reconciler, { at: Date.now(), load });
    return load;
  };
}

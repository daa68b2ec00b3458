// Why something could not be read, in the forms that a reader must tell apart. It is pure.
import { isStatus, messageOf, UnreachableError } from '../../api/errors.ts';
import { bounded } from '../../api/values/text.ts';

export interface ReadProblem {
  /** With `incomplete`, what is shown is true and something more could be. With `outdated`, it may be too kind. */
  type: 'forbidden' | 'unreachable' | 'error' | 'outdated' | 'incomplete';
  message: string;
  /** When it began. What was read before then is still shown. */
  since?: string | undefined;
  /** Whether it keeps something that was read before from being read again. */
  isStale?: boolean;
}

/** What every reading says about itself. */
export interface ReadingState {
  /** Whether a first list is still running, so that there may be more to show. */
  loading: boolean;
  problems: ReadProblem[];
}

export function problemOf(error: unknown, since?: string): ReadProblem {
  const message = bounded(messageOf(error), 2000);
  if (isStatus(error, 401, 403)) return { type: 'forbidden', message, since };
  const isUnreachable = error instanceof UnreachableError || isStatus(error, 502, 503, 504);
  return { type: isUnreachable ? 'unreachable' : 'error', message, since };
}

/**
 * A cluster that is down fails the watch of each kind, which is one problem. The oldest is kept, and
 * is stale if any of them is.
 */
export function mergeProblems(problems: readonly (ReadProblem | undefined)[]): ReadProblem[] {
  const oldestFirst = problems
    .filter((each) => each !== undefined)
    .sort((a, b) => Date.parse(a.since ?? '9999') - Date.parse(b.since ?? '9999'));
  const alike = Map.groupBy(oldestFirst, ({ type, message }) => (type === 'unreachable' ? type : message));
  return [...alike.values()].map((group) => ({
    ...(group[0] as ReadProblem),
    ...(group.some(({ isStale }) => isStale) && { isStale: true }),
  }));
}

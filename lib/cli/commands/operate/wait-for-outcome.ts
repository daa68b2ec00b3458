// The second half of `wake --wait`: asking for the report of one reconcile, and printing it.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../api/errors.ts';
import { bounded } from '../../../api/values/text.ts';
import type { FunctionClient } from '../../../doctor/check.ts';
import type { ReconcileReport } from '../../../runtime/reconcile/reconcile-key.ts';
import { outcomeLabel } from '../../output/live-line.ts';

const POLL_MS = 250;

/** The outcomes with which the command exits 0. */
const SUCCESSES: ReconcileReport['outcome'][] = ['ready', 'waiting', 'finalized', 'unselected'];

/** Resolves to the report or, if there is none by `giveUpAt`, to a sentence that says what is known. */
export async function awaitReport(
  functions: FunctionClient,
  part: string,
  { cluster, token }: { cluster: string; token: string },
  giveUpAt: number,
): Promise<ReconcileReport | string> {
  for (;;) {
    const answer = await functions
      .ask<'readOutcome'>(part, { outrigger: 'readOutcome', clusters: [cluster], token })
      .then(
        (answers) => answers[cluster] ?? { error: 'no answer' },
        (error: unknown) => ({ error: messageOf(error) }),
      );
    if ('value' in answer && answer.value) return answer.value;
    if (performance.now() >= giveUpAt) {
      return 'error' in answer ? `Its outcome cannot be read: ${answer.error}` : 'Its reconcile has not ended yet.';
    }
    await sleep(POLL_MS);
  }
}

export function isSuccess({ outcome }: ReconcileReport): boolean {
  return SUCCESSES.includes(outcome);
}

export function describeReport(title: string, { outcome, reason, detail, attempts, nextAt }: ReconcileReport): string {
  const retry = outcome === 'failed' && nextAt && `next at ${nextAt}`;
  const notes = [outcome !== 'ready' && reason, attempts && `attempt ${attempts}`, retry].filter(Boolean);
  const heading = `${title}: ${outcomeLabel(outcome)}${notes.length > 0 ? ` (${bounded(notes.join(', '), 300)})` : ''}`;
  return detail ? `${heading}\n${bounded(detail, 4000)}` : heading;
}

// Whether it is worth waiting any longer for an object. Pure.
import { findCondition } from '../../api/conditions.ts';
import type { Live } from '../../api/object.ts';
import type { RuntimeStatus } from '../../api/runtime-status.ts';
import { type LiveWork, workStateOf } from '../../reconcilers/owned-work/status.ts';
import { Work } from '../../reconcilers/work/resource.ts';

export interface WaitVerdict {
  state: 'pending' | 'awaitingApproval' | 'ready' | 'failed';
  reason: string;
  message: string;
}

/** Only what has been reported about the latest spec counts. A failure that is being retried is not final. */
export function verdictOn(object: Live<{ status?: RuntimeStatus }>): WaitVerdict {
  const { apiVersion, kind, metadata, status } = object;
  if (metadata.deletionTimestamp) return { state: 'failed', reason: 'Deleting', message: 'It is being deleted.' };
  const current = status?.conditions?.filter(({ observedGeneration }) => observedGeneration === metadata.generation);
  const holds = (type: string): boolean => findCondition(current, type)?.status === 'True';
  const ready = findCondition(current, 'Ready');
  if (!ready) {
    const { reason = 'Pending', message = 'It has not been reconciled at this spec yet.' } =
      findCondition(current, 'Paused') ?? {};
    return { state: 'pending', reason, message };
  }
  const { reason, message } = ready;
  if (ready.status === 'True') return { state: 'ready', reason, message };
  const isOurs = apiVersion === Work.apiVersion;
  // A Work or a Component that has passed its time-out is still checked, and so is not stalled.
  const hasTimedOut =
    isOurs && (kind === Work.kind ? workStateOf(object as LiveWork).state === 'failed' : holds('Degraded'));
  if (holds('Stalled') || hasTimedOut) return { state: 'failed', reason, message };
  return { state: isOurs && reason === 'AwaitingApproval' ? 'awaitingApproval' : 'pending', reason, message };
}

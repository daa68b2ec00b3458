// The Events that tell a rollout's story. A halt and a rollback need none here, because the runtime
// records every failure. Pure.
import type { KubeEvent } from '../../api/index.ts';
import type { BindingStatus } from './resource.ts';
import type { RevisionRecord } from './revisions/record.ts';
import type { StageStatus } from './stages/schema.ts';

const REASON_ON_ENTERING: Partial<Record<StageStatus['phase'], string>> = {
  AwaitingApproval: 'AwaitingApproval',
  Soaking: 'StageSoaking',
  WaitingForAlarms: 'WaitingForAlarms',
};

/** `before` and `after` are the current revision at the start and at the end of the reconcile. */
export function rolloutEventsOf(
  earlier: Partial<BindingStatus> | undefined,
  stages: readonly StageStatus[],
  before: RevisionRecord,
  after: RevisionRecord,
): KubeEvent[] {
  const title = `Revision ${after.number}${after.source ? ` (${after.source})` : ''}`;
  const events: KubeEvent[] = [];
  if (earlier?.revision !== after.number && !before.result) {
    const restores = after.restores ? ` It restores revision ${after.restores}.` : '';
    events.push({ reason: 'RolloutStarted', message: `${title} has begun to roll out.${restores}` });
  }
  for (const { name, phase, message = '', startedAt, firedAt, record } of stages) {
    const last = earlier?.stages?.find((each) => each.name === name && each.record.revision === record.revision);
    if (startedAt && !last?.startedAt)
      events.push({ reason: 'StageStarted', message: `${title} has reached stage ${name}.` });
    if (firedAt && firedAt !== last?.firedAt)
      events.push({ type: 'Warning', reason: 'AlarmFired', message: `An alarm of stage ${name} fired at ${firedAt}.` });
    const reason = phase !== last?.phase && REASON_ON_ENTERING[phase];
    if (reason) events.push({ reason, message });
    if (record.passed && !last?.record.passed)
      events.push({ reason: 'StagePassed', message: `${title} has passed stage ${name}.` });
  }
  if (after.result === 'RolledOut' && before.result !== 'RolledOut')
    events.push({ reason: 'RolloutCompleted', message: `${title} is ready in every cluster that is not held.` });
  return events;
}

// Judges an object by its conditions. A few well-known types have a fixed meaning, and any other
// type is judged by the words in its name.
import {
  conditionOf,
  countOf,
  failedIfLasting,
  Health,
  type HealthInputs,
  isStale,
  NOT_OBSERVED,
  type ReportedCondition,
  textOf,
  withCause,
} from '../rule.ts';
import { isNegated, meaningOf, meaningOfWord, wordsOf } from './words.ts';

/**
 * Types that sum up the others. While one of them is true, a false condition about some part or
 * step is ignored.
 */
const SUMMARIES = ['ready', 'available', 'healthy', 'succeeded', 'complete', 'completed'];

/**
 * Types that describe the whole object. If one is present it must be true, even beside a true
 * summary.
 */
const REQUIRED = new Set([
  ...['ready', 'available', 'healthy', 'succeeded', 'accepted', 'admitted', 'established', 'installed'],
  ...['programmed', 'reconciled', 'resolvedrefs', 'synced', 'uptodate', 'valid'],
]);

/** Types for which neither value is a fault, as when a scaler is idle or no update is available. */
const INFORMATIVE = /\b(active|enabled|(updates?|upgrades?|version) available)$|\bwarnings?\b/;

/** Reasons which say that a part is switched off, so that it need not be ready. */
const NOT_WANTED = /disabled|not(required|needed|applicable|configured|enabled)/i;

export function readConditions(inputs: HealthInputs): Health[] {
  const latest = new Map(inputs.conditions.map((condition) => [condition.type.toLowerCase(), condition]));
  // Each condition is compared with the others, which would be slow on a long history. So only the
  // latest of each type is kept, and at most 200.
  const present = { ...inputs, conditions: [...latest.values()].slice(-200) };
  const summary = trueSummaryOf(present);
  return present.conditions.flatMap((condition) => {
    const required = REQUIRED.has(condition.type.toLowerCase());
    const verdict = required ? readRequired(present, condition) : readDetail(present, condition, summary);
    if (!verdict || !isStale(present, condition)) return verdict ?? [];
    return isSuperseded(present, condition, required) ? [] : NOT_OBSERVED;
  });
}

/** A summary condition, such as `Ready`, that is true. */
export function trueSummaryOf(inputs: HealthInputs): ReportedCondition | undefined {
  return SUMMARIES.map((type) => conditionOf(inputs, type, 'True')).find(Boolean);
}

/**
 * The verdict on a condition that should be true, and is not. Many errors are transient, so most
 * count as a failure only once they have lasted.
 */
export function unmetConditionHealth(inputs: HealthInputs, condition: ReportedCondition): Health {
  const type = condition.type.toLowerCase();
  const summary = type === 'ready' ? 'it is not ready' : `${condition.type} is not True`;
  const meaning = meaningOf(condition.reason);
  if (meaning === 'paused') return Health.suspended(withCause(summary, condition));
  if (condition.status !== 'False') return Health.progressing(withCause(summary, condition));
  // These types are false only when the controller has made a decision, so there is no point in
  // waiting.
  if (['accepted', 'admitted', 'valid', 'succeeded'].includes(type) && !/pending|wait|ing$/i.test(condition.reason))
    return Health.failed(withCause(summary, condition));
  return meaning === 'bad'
    ? failedIfLasting(inputs, summary, condition)
    : Health.progressing(withCause(summary, condition));
}

function readRequired(inputs: HealthInputs, condition: ReportedCondition): Health {
  const scaledToZero = condition.type === 'Available' && inputs.spec.replicas === 0;
  // Some controllers give a condition no status, and list it only while it holds.
  return ['True', ''].includes(condition.status) || scaledToZero
    ? Health.ready()
    : unmetConditionHealth(inputs, condition);
}

/**
 * The verdict on a condition that is not in `REQUIRED`, or undefined if it says nothing about
 * health.
 */
function readDetail(
  inputs: HealthInputs,
  condition: ReportedCondition,
  summary: ReportedCondition | undefined,
): Health | undefined {
  const { type, status, reason, message } = condition;
  const words = wordsOf(type);
  if (INFORMATIVE.test(words.join(' '))) return undefined;
  if (words.join() === 'progressing') return readProgress(condition);
  // Ansible-based operators report `Running` both during a reconcile and after it. Only the message
  // differs.
  if (type === 'Running' && status === 'True' && message === 'Running reconciliation')
    return Health.progressing('it is being reconciled');
  if (!namesSuccess(words))
    return ['True', ''].includes(status) ? readWarningSign(inputs, condition, summary) : undefined;
  if (status === 'False' || status === 'Unknown')
    return summary || NOT_WANTED.test(reason) ? undefined : unmetConditionHealth(inputs, condition);
  // `Complete` may mean only that the work has ended, with the outcome in its reason.
  const endedBadly = /^(completed?|finished)$/i.test(type) && meaningOf(reason) === 'bad';
  return endedBadly ? Health.failed(withCause('it has failed', condition)) : Health.ready();
}

/** Whether a type names a good state. `DatabaseReady` does, and `NotReady` and `ScalingUp` do not. */
function namesSuccess(words: readonly string[]): boolean {
  const last = words.at(-1) ?? '';
  return meaningOfWord(last) === 'good' && last !== 'up' && !isNegated(words) && meaningOf(words.join(' ')) !== 'bad';
}

/** The verdict on a true condition whose type may name an error, a pause or a change in progress. */
function readWarningSign(
  inputs: HealthInputs,
  condition: ReportedCondition,
  summary: ReportedCondition | undefined,
): Health | undefined {
  const type = condition.type.toLowerCase();
  if (type === 'stalled') return Health.failed(withCause('it is stalled', condition));
  if (type === 'reconciling') return Health.progressing(withCause('it is being reconciled', condition));
  const message = withCause(`it reports ${condition.type}`, condition);
  const meaning = meaningOf(condition.type);
  // Some controllers only add conditions, and never clear one. So an error from before the object
  // became ready is ignored.
  const isPast = (condition.since ?? Infinity) < (summary?.since ?? 0) && /err|fail/.test(type);
  if (meaning === 'bad') return isPast && summary?.type.toLowerCase() === 'ready' ? undefined : Health.failed(message);
  if (meaning === 'paused') return Health.suspended(message);
  if (meaning !== 'busy') return undefined;
  // For the same reason, a condition such as `Creating` outweighs a sign of success only if it is
  // more recent.
  if (!summary) {
    const hasGoodPhase = meaningOf(textOf(inputs.status.phase ?? inputs.status.state)) === 'good';
    const isLatest = inputs.conditions.every(({ since = 0 }) => since <= (condition.since ?? Infinity));
    return hasGoodPhase && !isLatest ? undefined : Health.progressing(message);
  }
  if (/^(not|partially)ready$/.test(type)) {
    const order = (condition.since ?? 0) - (summary.since ?? 0);
    const isLater = order === 0 ? inputs.conditions.indexOf(condition) > inputs.conditions.indexOf(summary) : order > 0;
    return isLater ? Health.progressing(message) : undefined;
  }
  const isChange = /(creating|updating|upgrading|scaling(up|down)?|restarting|rollingout|inprogress)$/.test(type);
  return isChange && (condition.since ?? 0) > (summary.since ?? 0) ? Health.progressing(message) : undefined;
}

/**
 * As on a Deployment, `Progressing=True` may stay after a rollout, with a reason that says it is
 * over.
 */
function readProgress(condition: ReportedCondition): Health | undefined {
  if (condition.status === 'False' && meaningOf(condition.reason) === 'bad')
    return Health.failed(withCause('it makes no progress', condition));
  const words = wordsOf(condition.reason);
  const last = words.at(-1) ?? '';
  const isOver =
    meaningOfWord(last) === 'good' &&
    !['created', 'updated', 'started', 'up'].includes(last) &&
    !isNegated(words) &&
    !words.includes('waiting');
  return condition.status === 'True' && !isOver
    ? Health.progressing(withCause('it is progressing', condition))
    : undefined;
}

/**
 * Whether a stale condition can be ignored: the controller has reported on the latest spec, and has
 * not updated this condition.
 */
function isSuperseded(inputs: HealthInputs, condition: ReportedCondition, required: boolean): boolean {
  const generation = countOf(inputs.metadata.generation);
  const readiness = conditionOf(inputs, 'Ready');
  if (readiness && readiness !== condition && !isStale(inputs, readiness)) return true;
  const seen = [countOf(inputs.status.observedGeneration), ...inputs.conditions.map((each) => each.observedGeneration)];
  return !required && seen.includes(generation);
}

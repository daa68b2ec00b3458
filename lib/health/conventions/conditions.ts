// What a list of conditions says, whatever its types are called.
import {
  because,
  conditionOf,
  countOf,
  failed,
  failedIfLasting,
  type Health,
  type HealthInputs,
  isStale,
  progressing,
  type Reported,
  ready,
  suspended,
  textOf,
  UNSEEN,
} from '../rule.ts';
import { isNegated, senseOf, senseOfWord, wordsOf } from './words.ts';

/** Types that sum up the others. While one of them is true, a condition about some part or step is only a detail. */
const SUMMARIES = ['ready', 'available', 'healthy', 'succeeded', 'complete', 'completed'];

/** Types that speak of the whole object, and so must be true even beside a summary that is. */
const REQUIRED = new Set([
  ...['ready', 'available', 'healthy', 'succeeded', 'accepted', 'admitted', 'established', 'installed'],
  ...['programmed', 'reconciled', 'resolvedrefs', 'synced', 'uptodate', 'valid'],
]);

/** These describe an object, and neither value is a fault: a scaler is idle, no update is on offer. */
const INFORMATIVE = /\b(active|enabled|(updates?|upgrades?|version) available)$|\bwarnings?\b/;

/** A part that is switched off is not ready, and need not be. */
const NOT_WANTED = /disabled|not(required|needed|applicable|configured|enabled)/i;

export function readConditions(facts: HealthInputs): Health[] {
  const latest = new Map(facts.conditions.map((condition) => [condition.type.toLowerCase(), condition]));
  // Each condition is held against others, so a long history is cut down to the latest of each type first.
  const present = { ...facts, conditions: [...latest.values()].slice(-200) };
  const summary = trueSummaryOf(present);
  return present.conditions.flatMap((condition) => {
    const required = REQUIRED.has(condition.type.toLowerCase());
    const verdict = required ? readRequired(present, condition) : readDetail(present, condition, summary);
    if (!verdict || !isStale(present, condition)) return verdict ?? [];
    return isLeftBehind(present, condition, required) ? [] : UNSEEN;
  });
}

export function trueSummaryOf(facts: HealthInputs): Reported | undefined {
  return SUMMARIES.map((type) => conditionOf(facts, type, 'True')).find(Boolean);
}

/** For a condition that should be true, and is not. Many errors pass, so only one that lasts is a failure. */
export function unmet(facts: HealthInputs, condition: Reported): Health {
  const type = condition.type.toLowerCase();
  const summary = type === 'ready' ? 'it is not ready' : `${condition.type} is not True`;
  const sense = senseOf(condition.reason);
  if (sense === 'paused') return suspended(because(summary, condition));
  if (condition.status !== 'False') return progressing(because(summary, condition));
  // These are false only once the controller has made up its mind.
  if (['accepted', 'admitted', 'valid', 'succeeded'].includes(type) && !/pending|wait|ing$/i.test(condition.reason))
    return failed(because(summary, condition));
  return sense === 'bad' ? failedIfLasting(facts, summary, condition) : progressing(because(summary, condition));
}

function readRequired(facts: HealthInputs, condition: Reported): Health {
  const scaledToZero = condition.type === 'Available' && facts.spec.replicas === 0;
  // Some controllers write no status, and list a condition only while it holds.
  return ['True', ''].includes(condition.status) || scaledToZero ? ready() : unmet(facts, condition);
}

function readDetail(facts: HealthInputs, condition: Reported, summary: Reported | undefined): Health | undefined {
  const { type, status, reason, message } = condition;
  const words = wordsOf(type);
  if (INFORMATIVE.test(words.join(' '))) return undefined;
  if (words.join() === 'progressing') return readProgress(condition);
  // Operators that are built on Ansible say `Running` during a pass and after it.
  if (type === 'Running' && status === 'True' && message === 'Running reconciliation')
    return progressing('it is being reconciled');
  if (!namesSuccess(words)) return ['True', ''].includes(status) ? readTrouble(facts, condition, summary) : undefined;
  if (status === 'False' || status === 'Unknown')
    return summary || NOT_WANTED.test(reason) ? undefined : unmet(facts, condition);
  // `Complete` may only mean that it is over, and leave the outcome to its reason.
  const endedBadly = /^(completed?|finished)$/i.test(type) && senseOf(reason) === 'bad';
  return endedBadly ? failed(because('it has failed', condition)) : ready();
}

/** `DatabaseReady` does. `NotReady` and `ScalingUp` do not. */
function namesSuccess(words: readonly string[]): boolean {
  const last = words.at(-1) ?? '';
  return senseOfWord(last) === 'good' && last !== 'up' && !isNegated(words) && senseOf(words.join(' ')) !== 'bad';
}

/** A condition that is true, and whose type may name trouble, a pause or a change. */
function readTrouble(facts: HealthInputs, condition: Reported, summary: Reported | undefined): Health | undefined {
  const type = condition.type.toLowerCase();
  if (type === 'stalled') return failed(because('it is stalled', condition));
  if (type === 'reconciling') return progressing(because('it is being reconciled', condition));
  const message = because(`it reports ${condition.type}`, condition);
  const sense = senseOf(condition.type);
  // Some controllers add to their conditions and never clear one. An error from before it became ready is history.
  const isPast = (condition.since ?? Infinity) < (summary?.since ?? 0) && /err|fail/.test(type);
  if (sense === 'bad') return isPast && summary?.type.toLowerCase() === 'ready' ? undefined : failed(message);
  if (sense === 'paused') return suspended(message);
  if (sense !== 'busy') return undefined;
  // For the same reason, `Creating` and the like count beside a sign of success only if they are the later news.
  if (!summary) {
    const hasArrived = senseOf(textOf(facts.status.phase ?? facts.status.state)) === 'good';
    const isLatest = facts.conditions.every(({ since = 0 }) => since <= (condition.since ?? Infinity));
    return hasArrived && !isLatest ? undefined : progressing(message);
  }
  if (/^(not|partially)ready$/.test(type)) {
    const order = (condition.since ?? 0) - (summary.since ?? 0);
    const isLater = order === 0 ? facts.conditions.indexOf(condition) > facts.conditions.indexOf(summary) : order > 0;
    return isLater ? progressing(message) : undefined;
  }
  const isChange = /(creating|updating|upgrading|scaling(up|down)?|restarting|rollingout|inprogress)$/.test(type);
  return isChange && (condition.since ?? 0) > (summary.since ?? 0) ? progressing(message) : undefined;
}

/** As on a Deployment, `Progressing=True` may stay after a rollout, with a reason that says it is over. */
function readProgress(condition: Reported): Health | undefined {
  if (condition.status === 'False' && senseOf(condition.reason) === 'bad')
    return failed(because('it makes no progress', condition));
  const words = wordsOf(condition.reason);
  const last = words.at(-1) ?? '';
  const isOver =
    senseOfWord(last) === 'good' &&
    !['created', 'updated', 'started', 'up'].includes(last) &&
    !isNegated(words) &&
    !words.includes('waiting');
  return condition.status === 'True' && !isOver ? progressing(because('it is progressing', condition)) : undefined;
}

/** Whether the controller has reported on the latest spec, and saw no need to touch this condition. */
function isLeftBehind(facts: HealthInputs, condition: Reported, required: boolean): boolean {
  const generation = countOf(facts.metadata.generation);
  const readiness = conditionOf(facts, 'Ready');
  if (readiness && readiness !== condition && !isStale(facts, readiness)) return true;
  const seen = [countOf(facts.status.observedGeneration), ...facts.conditions.map((each) => each.observedGeneration)];
  return !required && seen.includes(generation);
}

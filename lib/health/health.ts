// Whether an object is doing what it was asked to, judged from that object alone. The first of these that applies
// decides: its annotations, a user's rule (`cel/`), the rule for a built-in kind (`kinds.ts`), the rule for a known
// operator's kind (`operators/`), and the conventions (`conventions/`). `judge.ts` adds what only a cluster can tell.
import { groupKindOf, isBuiltIn, splitApiVersion } from '../api/object.ts';
import { oneLine } from '../api/values/text.ts';
import { annotatedHealth } from './annotations.ts';
import { conventionalHealth, isBlank, unlessHalted } from './conventions/conventions.ts';
import { RULES } from './kinds.ts';
import { hasNoStatus, operatorHealth } from './operators/operators.ts';
import { factsOf, type Health, type HealthInputs, type KindRule, progressing, ready, TERMINATING } from './rule.ts';

export type { Health };

export const MESSAGE_LIMIT = 1000;

/** In any letter case, or a `deployment` in a file would pass for plain data. */
const BUILT_IN_RULES = new Map([...RULES].map(([groupKind, rule]) => [groupKind.toLowerCase(), rule]));

/**
 * Never throws, whatever the object holds. `now` tells trouble that has lasted from trouble that has just begun.
 * `rule` is a user's rule for its kind, and takes the place of ours.
 */
export function healthOf(object: object, now: number = Date.now(), rule?: KindRule): Health {
  const facts = factsOf(object, now);
  if (facts.metadata.deletionTimestamp) return TERMINATING;
  const verdict = annotatedHealth(facts, () => (rule ? healthByUser(facts, rule) : healthByKind(facts)));
  return { ...verdict, message: oneLine(verdict.message, MESSAGE_LIMIT) };
}

/** `Ready` for want of anything to go by. */
export function unjudged(why: string): Health {
  return { ...ready(`no rule could judge it, so it counts as ready: ${why}`), unjudged: true };
}

/** A user's rule cannot say whether a workload that is not ready still serves, so that is taken from ours. */
function healthByUser(facts: HealthInputs, rule: KindRule): Health {
  const verdict = rule(facts);
  return verdict.health !== 'Ready' && healthByKind(facts).serving ? { ...verdict, serving: true } : verdict;
}

function healthByKind(facts: HealthInputs): Health {
  const { group } = splitApiVersion(facts.apiVersion);
  const builtIn = BUILT_IN_RULES.get(groupKindOf({ group, kind: facts.kind }).toLowerCase());
  const verdict = builtIn?.(facts) ?? operatorHealth(group, facts) ?? conventionalHealth(facts);
  if (verdict) return verdict;
  if (isBuiltIn({ group }) || hasNoStatus(group, facts.kind)) return ready();
  if (!isBlank(facts.status)) return unjudged('its status follows no known convention');
  return { ...unlessHalted(facts, progressing('its controller has not written a status yet')), unanswered: true };
}

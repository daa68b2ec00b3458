// This folder judges whether an object is doing what its spec asks. `healthOf` does so from the
// object alone, so the same rules run in a Work and offline. The first of these that applies
// decides:
// - the object's annotations (`annotations.ts`)
// - a user's rule in CEL (`cel/`)
// - the rule for a built-in kind (`kinds.ts`, `workloads.ts`, `pod.ts`)
// - the rule for a known operator's kind (`operators/`)
// - the conventions that most operators follow (`conventions/`)
//
// `rule.ts` has what all rules read and return. `judge.ts` is the entry point for a Work, and adds
// what only the cluster can tell, such as why a workload's pods do not start (`stuck-pods.ts`,
// `pod-lister.ts`).
import { groupKindOf, isBuiltIn, splitApiVersion } from '../api/object.ts';
import { oneLine } from '../api/values/text.ts';
import { annotatedHealth } from './annotations.ts';
import { conventionalHealth, isBlankStatus, suspendedIfPaused } from './conventions/conventions.ts';
import { BUILT_IN_RULES } from './kinds.ts';
import { hasNoStatus, operatorHealth } from './operators/operators.ts';
import { Health, type HealthInputs, healthInputsOf, type KindRule, TERMINATING } from './rule.ts';

export type { Health };

export const HEALTH_MESSAGE_LIMIT = 1000;

/**
 * Kinds are matched in any letter case. Otherwise `kind: deployment` in a file would have no rule,
 * and count as ready.
 */
const RULES_BY_LOWERCASE_KIND = new Map(
  [...BUILT_IN_RULES].map(([groupKind, rule]) => [groupKind.toLowerCase(), rule]),
);

/**
 * The verdict on one object. It never throws, whatever the object holds. `now` is used to tell how
 * long a problem has lasted. `rule` is a user's rule for the kind, and replaces the built-in one.
 */
export function healthOf(object: object, now: number = Date.now(), rule?: KindRule): Health {
  const inputs = healthInputsOf(object, now);
  if (inputs.metadata.deletionTimestamp) return TERMINATING;
  const verdict = annotatedHealth(inputs, () => (rule ? healthByUser(inputs, rule) : healthByKind(inputs)));
  return { ...verdict, message: oneLine(verdict.message, HEALTH_MESSAGE_LIMIT) };
}

/**
 * The verdict on an object that no rule can judge. It counts as `Ready`, and its message says why.
 */
export function unjudged(why: string): Health {
  return { ...Health.ready(`no rule could judge it, so it counts as ready: ${why}`), unjudged: true };
}

/**
 * A user's rule cannot say whether an unready workload still serves, so that comes from the
 * built-in rule.
 */
function healthByUser(inputs: HealthInputs, rule: KindRule): Health {
  const verdict = rule(inputs);
  return verdict.health !== 'Ready' && healthByKind(inputs).serving ? { ...verdict, serving: true } : verdict;
}

function healthByKind(inputs: HealthInputs): Health {
  const { group } = splitApiVersion(inputs.apiVersion);
  const builtIn = RULES_BY_LOWERCASE_KIND.get(groupKindOf({ group, kind: inputs.kind }).toLowerCase());
  const verdict = builtIn?.(inputs) ?? operatorHealth(group, inputs) ?? conventionalHealth(inputs);
  if (verdict) return verdict;
  if (isBuiltIn({ group }) || hasNoStatus(group, inputs.kind)) return Health.ready();
  if (!isBlankStatus(inputs.status)) return unjudged('its status follows no known convention');
  const noStatus = Health.progressing('its controller has not written a status yet');
  return { ...suspendedIfPaused(inputs, noStatus), unanswered: true };
}

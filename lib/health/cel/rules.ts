// Users' own rules, in CEL. This file picks the rule for an object and turns its results into a verdict. It loads
// `expression.ts`, and with it the CEL library, only once a rule applies. `meter.ts` bounds what an expression costs.

import type { HealthRule } from '../../api/health-rule.ts';
import { groupKindOf, splitApiVersion } from '../../api/object.ts';
import {
  countOf,
  failed,
  fieldsOf,
  type Health,
  type HealthInputs,
  isStale,
  type KindRule,
  progressing,
  ready,
  textOf,
  UNSEEN,
} from '../rule.ts';
import type { Result } from './expression.ts';

const NOT_ON_SECRETS = 'A rule never runs on a Secret, since its verdict would give away the data. Remove the rule.';

/** An evaluation normally takes well under a millisecond. Those that take longer than this are added up. */
const SLOW_MS = 20;
/** A rule that is slow on each of many objects would otherwise use up the whole reconcile. */
const SLOW_ALLOWANCE_MS = 3000;

/** Gives the rule for an object, if there is one. Of several for its group and kind, the first wins. */
export function userRules(rules: readonly HealthRule[]): (object: object) => Promise<KindRule | undefined> {
  const slowMs = new Map<HealthRule, number>();
  return async (object) => {
    const { apiVersion, kind } = fieldsOf(object);
    const key = keyOf({ group: splitApiVersion(textOf(apiVersion)).group, kind: textOf(kind) });
    const rule = rules.find((each) => keyOf(each) === key);
    if (!rule) return undefined;
    if (key === 'secret') return () => failed(`it has a health rule. ${NOT_ON_SECRETS}`);
    const { evaluatorFor } = await import('./expression.ts');
    return (facts) => {
      if ((slowMs.get(rule) ?? 0) > SLOW_ALLOWANCE_MS)
        return failed('its health rule costs too much to run on every object of its kind. Simplify the rule.');
      const start = performance.now();
      const verdict = verdictOf(rule, facts, evaluatorFor(object));
      const tookMs = performance.now() - start;
      if (tookMs > SLOW_MS) slowMs.set(rule, (slowMs.get(rule) ?? 0) + tookMs);
      return verdict;
    };
  };
}

export interface RuleMistake {
  path: [index: number, field: keyof HealthRule];
  message: string;
}

/** What is wrong with some rules whatever object they meet, each with its place in the list. */
export async function mistakesInRules(rules: readonly HealthRule[]): Promise<RuleMistake[]> {
  if (rules.length === 0) return [];
  const { mistakeIn } = await import('./expression.ts');
  return rules.flatMap((rule, index): RuleMistake[] => {
    if (keyOf(rule) === 'secret') return [{ path: [index, 'kind'], message: NOT_ON_SECRETS }];
    return (['ready', 'failed'] as const).flatMap((field) => {
      const message = rule[field] === undefined ? undefined : mistakeIn(rule[field]);
      return message ? { path: [index, field], message } : [];
    });
  });
}

/** In any letter case. An `apiVersion` in place of the group, or `core` for none, is an easy and harmless slip. */
function keyOf({ group = '', kind }: Pick<HealthRule, 'group' | 'kind'>): string {
  const [name = ''] = group.toLowerCase().split('/');
  return groupKindOf({ group: ['core', 'v1'].includes(name) ? '' : name, kind: kind.trim().toLowerCase() });
}

function verdictOf(rule: HealthRule, facts: HealthInputs, evaluate: (expression: string) => Result): Health {
  const failure = rule.failed === undefined ? undefined : evaluate(rule.failed);
  const readiness = evaluate(rule.ready);
  if (readiness.type === 'broken') return failed(`"ready" of its health rule is broken: ${readiness.cause}`);
  if (failure?.type === 'broken') return failed(`"failed" of its health rule is broken: ${failure.cause}`);
  if (speaksOfEarlierSpec(facts)) return UNSEEN;
  if (failure?.type === 'true') return failed(`its health rule finds it failed: ${rule.failed}`);
  if (readiness.type === 'true') return ready();
  const missing = readiness.type === 'missing' ? ` (${readiness.cause})` : '';
  return progressing(`its health rule does not find it ready yet${missing}: ${rule.ready}`);
}

/** Where status as a whole names no generation, the most recent of its conditions speaks for it. */
function speaksOfEarlierSpec(facts: HealthInputs): boolean {
  if (countOf(facts.status.observedGeneration) !== undefined) return isStale(facts);
  const dated = facts.conditions.filter(({ observedGeneration }) => observedGeneration);
  return dated.length > 0 && dated.every((condition) => isStale(facts, condition));
}

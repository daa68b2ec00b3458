// This folder runs the health rules that users write in CEL. This file picks the rule for an
// object, and turns the results of its expressions into a verdict. `expression.ts` compiles and
// evaluates one expression, and `meter.ts` limits what that may cost. Those two, and the CEL
// library with them, are loaded only when a rule applies.

import type { HealthRule } from '../../api/health-rule.ts';
import { groupKindOf, splitApiVersion } from '../../api/object.ts';
import { countOf, fieldsOf, Health, type HealthInputs, isStale, type KindRule, NOT_OBSERVED, textOf } from '../rule.ts';
import type { ExpressionResult } from './expression.ts';

const NOT_ON_SECRETS = 'A rule never runs on a Secret, since its verdict would give away the data. Remove the rule.';

/**
 * An evaluation normally takes well under a millisecond. One that takes longer than this counts as
 * slow.
 */
const SLOW_MS = 20;
/**
 * How much time a rule's slow evaluations may take in all. A rule that is slow on each of many
 * objects would otherwise use up the whole reconcile.
 */
const SLOW_ALLOWANCE_MS = 3000;

/**
 * Returns a function that finds the rule for an object. If several match its group and kind, the
 * first wins.
 */
export function userRules(rules: readonly HealthRule[]): (object: object) => Promise<KindRule | undefined> {
  const slowMs = new Map<HealthRule, number>();
  return async (object) => {
    const { apiVersion, kind } = fieldsOf(object);
    const key = keyOf({ group: splitApiVersion(textOf(apiVersion)).group, kind: textOf(kind) });
    const rule = rules.find((each) => keyOf(each) === key);
    if (!rule) return undefined;
    if (key === 'secret') return () => Health.failed(`it has a health rule. ${NOT_ON_SECRETS}`);
    const { evaluatorFor } = await import('./expression.ts');
    return (inputs) => {
      if ((slowMs.get(rule) ?? 0) > SLOW_ALLOWANCE_MS)
        return Health.failed('its health rule costs too much to run on every object of its kind. Simplify the rule.');
      const start = performance.now();
      const verdict = verdictOf(rule, inputs, evaluatorFor(object));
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

/**
 * The mistakes in these rules that can be found without an object, each with its place in the list.
 */
export async function mistakesInRules(rules: readonly HealthRule[]): Promise<RuleMistake[]> {
  if (rules.length === 0) return [];
  const { compileErrorOf } = await import('./expression.ts');
  return rules.flatMap((rule, index): RuleMistake[] => {
    if (keyOf(rule) === 'secret') return [{ path: [index, 'kind'], message: NOT_ON_SECRETS }];
    return (['ready', 'failed'] as const).flatMap((field) => {
      const message = rule[field] === undefined ? undefined : compileErrorOf(rule[field]);
      return message ? { path: [index, field], message } : [];
    });
  });
}

/**
 * The key by which a rule is matched, in lower case. It forgives two harmless slips: an
 * `apiVersion` in place of the group, and `core` for the empty group.
 */
function keyOf({ group = '', kind }: Pick<HealthRule, 'group' | 'kind'>): string {
  const [name = ''] = group.toLowerCase().split('/');
  return groupKindOf({ group: ['core', 'v1'].includes(name) ? '' : name, kind: kind.trim().toLowerCase() });
}

function verdictOf(rule: HealthRule, inputs: HealthInputs, evaluate: (expression: string) => ExpressionResult): Health {
  const failure = rule.failed === undefined ? undefined : evaluate(rule.failed);
  const readiness = evaluate(rule.ready);
  if (readiness.type === 'broken') return Health.failed(`"ready" of its health rule is broken: ${readiness.cause}`);
  if (failure?.type === 'broken') return Health.failed(`"failed" of its health rule is broken: ${failure.cause}`);
  if (describesEarlierSpec(inputs)) return NOT_OBSERVED;
  if (failure?.type === 'true') return Health.failed(`its health rule finds it failed: ${rule.failed}`);
  if (readiness.type === 'true') return Health.ready();
  const missing = readiness.type === 'missing' ? ` (${readiness.cause})` : '';
  return Health.progressing(`its health rule does not find it ready yet${missing}: ${rule.ready}`);
}

/** If the status has no `observedGeneration`, the highest generation among its conditions is used. */
function describesEarlierSpec(inputs: HealthInputs): boolean {
  if (countOf(inputs.status.observedGeneration) !== undefined) return isStale(inputs);
  const dated = inputs.conditions.filter(({ observedGeneration }) => observedGeneration);
  return dated.length > 0 && dated.every((condition) => isStale(inputs, condition));
}

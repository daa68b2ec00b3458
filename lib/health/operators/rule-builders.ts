// The building blocks of the operators' rules.
import { unmetConditionHealth } from '../conventions/conditions.ts';
import { conditionOf, Health, type HealthInputs, isStale, NOT_OBSERVED, textOf, withCause, worstOf } from '../rule.ts';

/**
 * A rule may return undefined to leave the object to the conventions. With no status at all, it is
 * then waited for only for a limited time.
 */
export type OperatorRule = (inputs: HealthInputs) => Health | undefined;

/**
 * Rules by API group, then by kind. The group `*.example.com` matches every subdomain, and the kind
 * `*` every kind that is not listed.
 */
export type OperatorRules = Readonly<Record<string, Readonly<Record<string, OperatorRule>>>>;

/** `Ready` if each of these conditions is present, and true for the latest spec. */
export function allTrue(inputs: HealthInputs, ...types: string[]): Health {
  const conditions = types.map((type) => conditionOf(inputs, type));
  if (conditions.some((condition) => isStale(inputs, condition))) return NOT_OBSERVED;
  const verdicts = conditions.map((condition, index) => {
    if (!condition) return Health.progressing(`it has no condition ${types[index]} yet`);
    return condition.status === 'True' ? Health.ready() : unmetConditionHealth(inputs, condition);
  });
  return worstOf(verdicts) ?? Health.ready();
}

export function requireConditions(...types: string[]): OperatorRule {
  return (inputs) => allTrue(inputs, ...types);
}

/** The given verdict if the condition is true for the latest spec, and otherwise undefined. */
export function ifTrue(
  inputs: HealthInputs,
  type: string,
  verdict: (message: string) => Health,
  summary: string,
): Health | undefined {
  const condition = conditionOf(inputs, type, 'True');
  return condition && !isStale(inputs, condition) ? verdict(withCause(summary, condition)) : undefined;
}

export interface Phases {
  ready: readonly string[];
  failed?: readonly string[];
  suspended?: readonly string[];
}

/**
 * Judges a field that has a fixed set of values. A value that `phases` does not list is
 * `Progressing`.
 */
export function byPhase(inputs: HealthInputs, name: string, value: unknown, phases: Phases, detail?: unknown): Health {
  const phase = textOf(value);
  if (!phase || isStale(inputs)) return NOT_OBSERVED;
  if (phases.ready.includes(phase)) return Health.ready();
  const message = withCause(`its ${name} is ${phase}`, { message: detail ?? inputs.status.message });
  if (phases.failed?.includes(phase)) return Health.failed(message);
  return (phases.suspended?.includes(phase) ? Health.suspended : Health.progressing)(message);
}

export function phaseRule(phases: Phases): OperatorRule {
  return (inputs) => byPhase(inputs, 'phase', inputs.status.phase, phases);
}

/** The same rule for each of some kinds, whose names are separated by spaces. */
export function forKinds(kinds: string, rule: OperatorRule): Record<string, OperatorRule> {
  return Object.fromEntries(kinds.split(' ').map((kind) => [kind, rule]));
}

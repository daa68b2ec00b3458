// What the operators' rules are built from.
import { unmet } from '../conventions/conditions.ts';
import {
  because,
  conditionOf,
  failed,
  gravestOf,
  type Health,
  type HealthInputs,
  isStale,
  progressing,
  ready,
  suspended,
  textOf,
  UNSEEN,
} from '../rule.ts';

/** Undefined leaves the object to the conventions, and so to the bounded wait for a first status. */
export type OperatorRule = (facts: HealthInputs) => Health | undefined;

/** By API group, then by kind. A group `*.example.com` stands for all below it, and the kind `*` for all others. */
export type OperatorRules = Readonly<Record<string, Readonly<Record<string, OperatorRule>>>>;

/** Each of these conditions must be there, and true for the latest spec. */
export function allTrue(facts: HealthInputs, ...types: string[]): Health {
  const conditions = types.map((type) => conditionOf(facts, type));
  if (conditions.some((condition) => isStale(facts, condition))) return UNSEEN;
  const verdicts = conditions.map((condition, index) => {
    if (!condition) return progressing(`it has no condition ${types[index]} yet`);
    return condition.status === 'True' ? ready() : unmet(facts, condition);
  });
  return gravestOf(verdicts) ?? ready();
}

export function awaiting(...types: string[]): OperatorRule {
  return (facts) => allTrue(facts, ...types);
}

/** The verdict, if the condition is true for the latest spec. */
export function ifTrue(
  facts: HealthInputs,
  type: string,
  verdict: (message: string) => Health,
  summary: string,
): Health | undefined {
  const condition = conditionOf(facts, type, 'True');
  return condition && !isStale(facts, condition) ? verdict(because(summary, condition)) : undefined;
}

export interface Phases {
  ready: readonly string[];
  failed?: readonly string[];
  suspended?: readonly string[];
}

/** For a field with a fixed set of values. Any that is not listed is on the way to one that is. */
export function byPhase(facts: HealthInputs, name: string, value: unknown, phases: Phases, detail?: unknown): Health {
  const phase = textOf(value);
  if (!phase || isStale(facts)) return UNSEEN;
  if (phases.ready.includes(phase)) return ready();
  const message = because(`its ${name} is ${phase}`, { message: detail ?? facts.status.message });
  if (phases.failed?.includes(phase)) return failed(message);
  return (phases.suspended?.includes(phase) ? suspended : progressing)(message);
}

export function phased(phases: Phases): OperatorRule {
  return (facts) => byPhase(facts, 'phase', facts.status.phase, phases);
}

/** The same rule for each of some kinds, whose names are separated by spaces. */
export function each(kinds: string, rule: OperatorRule): Record<string, OperatorRule> {
  return Object.fromEntries(kinds.split(' ').map((kind) => [kind, rule]));
}

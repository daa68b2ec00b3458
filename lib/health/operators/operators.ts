// Exact rules for the custom resources of common operators, written from what their APIs mean. A rule knows which
// conditions its controller always writes, so unlike the conventions it can wait for one that is not there yet.
import { unlessHalted } from '../conventions/conventions.ts';
import type { Health, HealthInputs } from '../rule.ts';
import { AWS_RULES } from './aws.ts';
import { DATA_RULES } from './data.ts';
import { DELIVERY_RULES } from './delivery.ts';
import { NETWORK_RULES } from './network.ts';
import type { OperatorRules } from './rule-builders.ts';
import { SECURITY_RULES } from './security.ts';
import { WITHOUT_STATUS } from './without-status.ts';

export const OPERATOR_RULES: OperatorRules = {
  ...AWS_RULES,
  ...DATA_RULES,
  ...DELIVERY_RULES,
  ...NETWORK_RULES,
  ...SECURITY_RULES,
};

/** Undefined if there is no exact rule for its kind, or the rule leaves this object to the conventions. */
export function operatorHealth(group: string, facts: HealthInputs): Health | undefined {
  const rule = entriesFor(OPERATOR_RULES, group)
    .map((rules) => (Object.hasOwn(rules, facts.kind) ? rules[facts.kind] : rules['*']))
    .find(Boolean);
  const verdict = rule?.(facts);
  return verdict && unlessHalted(facts, verdict);
}

export function hasNoStatus(group: string, kind: string): boolean {
  return entriesFor(WITHOUT_STATUS, group).some((kinds) => kinds === '*' || kinds.split(' ').includes(kind));
}

/** The entry for this very group, then those for the domains above it. */
function entriesFor<T>(table: Readonly<Record<string, T>>, group: string): T[] {
  const labels = group.slice(-253).split('.');
  const keys = [group, ...labels.slice(1).map((_, index) => `*.${labels.slice(index + 1).join('.')}`)];
  return keys.flatMap((key) => (Object.hasOwn(table, key) ? [table[key] as T] : []));
}

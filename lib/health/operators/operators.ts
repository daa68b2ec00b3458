// This folder has exact rules for the custom resources of common operators, written from what their
// APIs mean. Unlike the conventions, a rule knows which conditions its controller always writes,
// and so can wait for one that is not there yet.
//
// This file finds the rule for a kind. The rules are in one file for each field of use, and are
// built from `rule-builders.ts`. `without-status.ts` lists the kinds that are not expected to get a
// status.
import { suspendedIfPaused } from '../conventions/conventions.ts';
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

/**
 * Undefined if there is no exact rule for its kind, or the rule leaves this object to the
 * conventions.
 */
export function operatorHealth(group: string, inputs: HealthInputs): Health | undefined {
  const rule = entriesFor(OPERATOR_RULES, group)
    .map((rules) => (Object.hasOwn(rules, inputs.kind) ? rules[inputs.kind] : rules['*']))
    .find(Boolean);
  const verdict = rule?.(inputs);
  return verdict && suspendedIfPaused(inputs, verdict);
}

export function hasNoStatus(group: string, kind: string): boolean {
  return entriesFor(WITHOUT_STATUS, group).some((kinds) => kinds === '*' || kinds.split(' ').includes(kind));
}

/**
 * The entry for exactly this group, followed by the wildcard entries of its parent domains, nearest
 * first.
 */
function entriesFor<T>(table: Readonly<Record<string, T>>, group: string): T[] {
  const labels = group.slice(-253).split('.');
  const keys = [group, ...labels.slice(1).map((_, index) => `*.${labels.slice(index + 1).join('.')}`)];
  return keys.flatMap((key) => (Object.hasOwn(table, key) ? [table[key] as T] : []));
}

// This folder judges a kind that has no rule of its own, by the conventions that many operators
// share. Each `read…` function looks for one convention, and returns a verdict for every sign of it
// that it finds. The worst verdict counts, so an object is ready only if nothing in its status says
// otherwise.
//
// `conditions.ts` reads conditions, `fields.ts` reads phases, flags, errors and counts, and
// `words.ts` has the vocabulary that both use.
import {
  fieldsOf,
  Health,
  type HealthInputs,
  isStale,
  isTrue,
  itemsOf,
  NOT_OBSERVED,
  parseConditions,
  type RawFields,
  textOf,
  worstOf,
} from '../rule.ts';
import { readConditions, trueSummaryOf } from './conditions.ts';
import { readErrors, readFlags, readParts, readPhases, readReplicas } from './fields.ts';

/**
 * Lists in status that have conditions for each parent, listener or router, as in the Gateway API's
 * routes and policies.
 */
const PARENT_LISTS = ['parents', 'ancestors', 'listeners', 'ingress'];

/** Undefined if nothing in its status follows a convention. */
export function conventionalHealth(inputs: HealthInputs): Health | undefined {
  const verdict = isStale(inputs) ? NOT_OBSERVED : worstOf(readStatus(inputs));
  // A paused controller reports nothing, so the absence of bad signs proves nothing.
  if (!verdict)
    return isTrue(inputs.spec.paused) && !isBlankStatus(inputs.status) ? Health.suspended('it is paused') : undefined;
  return suspendedIfPaused(inputs, verdict);
}

/**
 * Turns `Progressing` into `Suspended` if the spec pauses the object. A paused controller may never
 * report on the spec that paused it.
 */
export function suspendedIfPaused({ spec }: HealthInputs, verdict: Health): Health {
  const isPaused = [spec.suspend, spec.suspended, spec.paused, spec.pause].some(isTrue);
  return isPaused && verdict.health === 'Progressing'
    ? Health.suspended(`it is suspended, and ${verdict.message}`)
    : verdict;
}

/**
 * Whether a status is absent, or holds only the empty values that a schema or a Go struct fills in
 * by default.
 */
export function isBlankStatus(status: RawFields, depth = 0): boolean {
  return Object.values(status).every((value) =>
    typeof value === 'object' && value !== null ? depth < 8 && isBlankStatus(value as RawFields, depth + 1) : !value,
  );
}

function readStatus(inputs: HealthInputs): Health[] {
  const conditions = readConditions(inputs);
  // If part of the status describes an earlier spec, nothing in it can be trusted as a sign of
  // failure.
  if (conditions.includes(NOT_OBSERVED)) return [NOT_OBSERVED];
  const hasTrueSummary = trueSummaryOf(inputs) !== undefined;
  const stated = [
    ...conditions,
    ...readParentConditions(inputs),
    ...readPhases(inputs, hasTrueSummary),
    ...readFlags(inputs),
  ];
  if (!hasTrueSummary) stated.push(...readParts(inputs));
  const saysReady = worstOf(stated)?.health === 'Ready';
  // Many controllers keep the last error after they have recovered from it.
  return [...stated, ...readReplicas(inputs, saysReady), ...(saysReady ? [] : readErrors(inputs))];
}

/** The verdicts on the conditions that are given for each parent, listener or router. */
export function readParentConditions(inputs: HealthInputs): Health[] {
  return PARENT_LISTS.flatMap((list) => itemsOf(inputs.status[list])).flatMap((entry) => {
    const name = textOf(fieldsOf(entry.parentRef ?? entry.ancestorRef).name ?? entry.name ?? entry.routerName);
    return readConditions({ ...inputs, conditions: parseConditions(entry.conditions) }).map((verdict) =>
      name && verdict.message ? { ...verdict, message: `for ${name}, ${verdict.message}` } : verdict,
    );
  });
}

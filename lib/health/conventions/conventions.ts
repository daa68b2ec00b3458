// The verdict on a kind that has no rule of its own. Each reader looks for one habit that operators share, and gives a
// verdict for every sign of it that it finds. The gravest verdict counts: an object is ready only if nothing in its
// status says otherwise. `words.ts` holds the vocabulary that the readers have in common.
import {
  type Fields,
  fieldsOf,
  gravestOf,
  type Health,
  type HealthInputs,
  isStale,
  isTrue,
  itemsOf,
  reportsOf,
  suspended,
  textOf,
  UNSEEN,
} from '../rule.ts';
import { readConditions, trueSummaryOf } from './conditions.ts';
import { readErrors, readFlags, readParts, readPhases, readReplicas } from './fields.ts';

/** Lists with one entry for each controller or parent that answers, as in the Gateway API's routes and policies. */
const ANSWER_LISTS = ['parents', 'ancestors', 'listeners', 'ingress'];

/** Undefined if nothing in its status follows a convention. */
export function conventionalHealth(facts: HealthInputs): Health | undefined {
  const verdict = isStale(facts) ? UNSEEN : gravestOf(readStatus(facts));
  // A paused controller reports nothing, and that is no sign that all is well.
  if (!verdict) return isTrue(facts.spec.paused) && !isBlank(facts.status) ? suspended('it is paused') : undefined;
  return unlessHalted(facts, verdict);
}

/** A controller that is told to stand still may never report on the spec that told it so. */
export function unlessHalted({ spec }: HealthInputs, verdict: Health): Health {
  const halted = [spec.suspend, spec.suspended, spec.paused, spec.pause].some(isTrue);
  return halted && verdict.health === 'Progressing' ? suspended(`it is suspended, and ${verdict.message}`) : verdict;
}

/** Whether a status is absent, or holds only the empty values that a schema or a Go struct fills in by default. */
export function isBlank(status: Fields, depth = 0): boolean {
  return Object.values(status).every((value) =>
    typeof value === 'object' && value !== null ? depth < 8 && isBlank(value as Fields, depth + 1) : !value,
  );
}

function readStatus(facts: HealthInputs): Health[] {
  const conditions = readConditions(facts);
  // Part of the status may still speak of an earlier spec, so none of it is evidence of failure.
  if (conditions.includes(UNSEEN)) return [UNSEEN];
  const summarised = trueSummaryOf(facts) !== undefined;
  const stated = [...conditions, ...readAnswers(facts), ...readPhases(facts, summarised), ...readFlags(facts)];
  if (!summarised) stated.push(...readParts(facts));
  const saysReady = gravestOf(stated)?.health === 'Ready';
  // Many controllers keep the last error after they have recovered from it.
  return [...stated, ...readReplicas(facts, saysReady), ...(saysReady ? [] : readErrors(facts))];
}

/** The verdicts on the conditions that are given for each parent, listener or router. */
export function readAnswers(facts: HealthInputs): Health[] {
  return ANSWER_LISTS.flatMap((list) => itemsOf(facts.status[list])).flatMap((answer) => {
    const name = textOf(fieldsOf(answer.parentRef ?? answer.ancestorRef).name ?? answer.name ?? answer.routerName);
    return readConditions({ ...facts, conditions: reportsOf(answer.conditions) }).map((verdict) =>
      name && verdict.message ? { ...verdict, message: `for ${name}, ${verdict.message}` } : verdict,
    );
  });
}

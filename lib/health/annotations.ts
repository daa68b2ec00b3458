// The annotations with which a manifest says what to wait for. They take precedence over every
// rule.
import {
  conditionOf,
  fieldsOf,
  Health,
  type HealthInputs,
  isStale,
  isTrue,
  NOT_OBSERVED,
  statusOf,
  textOf,
  withCause,
} from './rule.ts';

export const SKIP_WAIT = 'outrigger.dev/skip-wait';
const WAIT_FOR = 'outrigger.dev/wait-for';
/** Matches `Synced` or `Degraded=False`, optionally after `condition=` as in `kubectl wait`. */
const AWAITED = /^(?:condition=)?([a-z\d][\w./-]*)(?:=(true|false|unknown))?$/i;

/**
 * `usual` gives the verdict that the object would have without annotations. It is called only if
 * needed.
 */
export function annotatedHealth(inputs: HealthInputs, usual: () => Health): Health {
  const annotations = fieldsOf(inputs.metadata.annotations);
  const [skip, awaited] = [textOf(annotations[SKIP_WAIT]), textOf(annotations[WAIT_FOR])];
  if (isTrue(skip)) return Health.ready(`it is not waited for, as ${SKIP_WAIT} asks`);
  if (skip && statusOf(skip) !== 'False') return Health.failed(`${SKIP_WAIT} must be "true" or "false", not "${skip}"`);
  return awaited ? awaitedHealth(inputs, awaited, usual) : usual();
}

/**
 * The object is ready exactly when the named conditions hold. Until then, its usual rule can still
 * find it failed or suspended.
 */
function awaitedHealth(inputs: HealthInputs, annotation: string, usual: () => Health): Health {
  const terms = annotation.split(',').map((term) => AWAITED.exec(term.trim()));
  if (terms.includes(null))
    return Health.failed(
      `${WAIT_FOR} must name conditions, like "Synced" or "Synced,Degraded=False", not "${annotation}"`,
    );
  const unmet = terms.flatMap((term) => {
    const [type, status] = [term?.[1] ?? '', statusOf(term?.[2] ?? 'True')];
    const condition = conditionOf(inputs, type);
    if (!condition) return `it has no condition ${type} yet`;
    if (isStale(inputs, condition)) return NOT_OBSERVED.message;
    return condition.status === status ? [] : withCause(`${type} is not ${status}`, condition);
  });
  if (unmet[0] === undefined) return Health.ready();
  const verdict = usual();
  if (verdict.health !== 'Ready' && verdict.health !== 'Progressing') return verdict;
  return { ...Health.progressing(unmet[0]), ...(verdict.serving && { serving: true }) };
}

// The annotations with which a manifest says what to wait for. They come before every rule.
import {
  because,
  conditionOf,
  failed,
  fieldsOf,
  type Health,
  type HealthInputs,
  isStale,
  isTrue,
  progressing,
  ready,
  statusOf,
  textOf,
  UNSEEN,
} from './rule.ts';

export const SKIP_WAIT = 'outrigger.dev/skip-wait';
const WAIT_FOR = 'outrigger.dev/wait-for';
/** `Synced`, `Degraded=False`, or either after `condition=`, as `kubectl wait` takes them. */
const AWAITED = /^(?:condition=)?([a-z\d][\w./-]*)(?:=(true|false|unknown))?$/i;

/** `usual` gives the verdict that the object would have without annotations, and is called only if that matters. */
export function annotatedHealth(facts: HealthInputs, usual: () => Health): Health {
  const annotations = fieldsOf(facts.metadata.annotations);
  const [skip, awaited] = [textOf(annotations[SKIP_WAIT]), textOf(annotations[WAIT_FOR])];
  if (isTrue(skip)) return ready(`it is not waited for, as ${SKIP_WAIT} asks`);
  if (skip && statusOf(skip) !== 'False') return failed(`${SKIP_WAIT} must be "true" or "false", not "${skip}"`);
  return awaited ? awaitedHealth(facts, awaited, usual) : usual();
}

/** The named conditions alone make it ready. Until they hold, the usual rule may still find it failed or suspended. */
function awaitedHealth(facts: HealthInputs, annotation: string, usual: () => Health): Health {
  const terms = annotation.split(',').map((term) => AWAITED.exec(term.trim()));
  if (terms.includes(null))
    return failed(`${WAIT_FOR} must name conditions, like "Synced" or "Synced,Degraded=False", not "${annotation}"`);
  const unmet = terms.flatMap((term) => {
    const [type, status] = [term?.[1] ?? '', statusOf(term?.[2] ?? 'True')];
    const condition = conditionOf(facts, type);
    if (!condition) return `it has no condition ${type} yet`;
    if (isStale(facts, condition)) return UNSEEN.message;
    return condition.status === status ? [] : because(`${type} is not ${status}`, condition);
  });
  if (unmet[0] === undefined) return ready();
  const verdict = usual();
  if (verdict.health !== 'Ready' && verdict.health !== 'Progressing') return verdict;
  return { ...progressing(unmet[0]), ...(verdict.serving && { serving: true }) };
}

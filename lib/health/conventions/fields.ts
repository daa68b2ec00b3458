// What the plain fields of a status say: a phase or a state, a flag, an error, a count of replicas.
import {
  because,
  countOf,
  type Fields,
  failed,
  fieldsOf,
  type Health,
  type HealthInputs,
  itemsOf,
  progressing,
  ready,
  suspended,
  textOf,
} from '../rule.ts';
import { senseOf, wordsOf } from './words.ts';

const PHASE_NAMES = ['phase', 'state', 'status', 'health', 'compliant'];

/** A field such as `lastBackupStatus` speaks of the past, and one such as `desiredState` of the future. */
const OTHER_TIME = /^(last(?!Operation|Reconcil|Sync)|previous|prior|desired|target|next)/;

/** Kinds that run to an end, for which `Running` means not done. One that starts them on a schedule is no such kind. */
const TASK =
  /^(?!.*(Cron|Schedule|Flink|Stream)).*(Backup|Build|Experiment|Job|Migration|Restore|Run|Snapshot|Task|Workflow)$/;

const VERDICTS = { bad: failed, paused: suspended, busy: progressing, good: (): Health => ready() };

/** `phase`, `state`, `status` and `health`, also nested as in `health.status`. */
export function readPhases(facts: HealthInputs, summarised: boolean): Health[] {
  const own = phasesIn(facts, facts.status, '');
  if (summarised || own.length > 0) return own;
  // Without any of those, a name such as `clusterStatus` or `provisioningState` is taken to speak for the object.
  return Object.keys(facts.status)
    .filter((name) => PHASE_NAMES.includes(wordsOf(name).at(-1) ?? '') && !OTHER_TIME.test(name))
    .flatMap((name) => readPhase(facts, facts.status, name, ''));
}

/**
 * The phases of its parts, as in `statuses.east.state`, `componentStatus[].phase` and `storage.health`. Beside a phase
 * of its own, only a part's health counts: the controller has already weighed the rest.
 */
export function readParts(facts: HealthInputs): Health[] {
  const hasPhase = phasesIn(facts, facts.status, '').length > 0;
  return Object.entries(facts.status).flatMap(([name, value]) => {
    if (OTHER_TIME.test(name) || PHASE_NAMES.includes(name)) return [];
    const holdsParts = /(status|statuses|states?|components|result)$|^lastOperation$/i.test(name);
    if (hasPhase || !holdsParts) return readPhase(facts, fieldsOf(value), 'health', `${name}.`);
    const parts = [fieldsOf(value), ...itemsOf(value), ...Object.values(fieldsOf(value)).map(fieldsOf)];
    // A part that the controller has no way to check is `Unknown` for good.
    return parts.flatMap((part) => phasesIn(facts, withoutUnknown(part), `${name}.`));
  });
}

function withoutUnknown(part: Fields): Fields {
  return Object.fromEntries(Object.entries(part).filter(([, value]) => textOf(value).toLowerCase() !== 'unknown'));
}

function phasesIn(facts: HealthInputs, holder: Fields, path: string): Health[] {
  return PHASE_NAMES.flatMap((name) => [
    ...readPhase(facts, holder, name, path),
    ...PHASE_NAMES.flatMap((inner) => readPhase(facts, fieldsOf(holder[name]), inner, `${path}${name}.`)),
  ]);
}

function readPhase({ kind }: HealthInputs, holder: Fields, name: string, path: string): Health[] {
  const value = holder[name];
  if (typeof value !== 'string') return [];
  const sense = /^(running|started)$/i.test(value) && TASK.test(kind) ? 'busy' : senseOf(value);
  const cause = { reason: holder.reason, message: holder.message ?? holder.errorMessage ?? holder.error };
  return sense ? [VERDICTS[sense](because(`its ${path}${name} is ${value}`, cause))] : [];
}

/** `ready: false`, `ready: 1/3`, and the like. */
export function readFlags({ status }: HealthInputs): Health[] {
  const flags = ['ready', 'healthy', 'available', 'readyToUse', 'synced'].flatMap((name) => {
    const value = textOf(status[name]).toLowerCase();
    const [, count, wanted] = /^(\d+)\/(\d+)$/.exec(value) ?? [];
    if (wanted) return Number(count) < Number(wanted) ? progressing(`${count} of ${wanted} are ${name}`) : ready();
    if (value === 'true') return ready();
    return value === 'false' ? progressing(because(`status.${name} is false`, status)) : [];
  });
  return status.paused === true ? [...flags, suspended('it is paused')] : flags;
}

/** A field that holds text only while something is wrong. */
export function readErrors({ status }: HealthInputs): Health[] {
  return ['failureMessage', 'failureReason', 'errorMessage', 'errorDescription', 'error', 'errors'].flatMap((name) => {
    const [first] = [status[name]].flat();
    const message = typeof first === 'string' ? first : textOf(fieldsOf(first).message);
    return message ? failed(`it reports an error: ${message}`) : [];
  });
}

/** Counts named as on a Deployment or a DaemonSet. */
export function readReplicas({ spec, status }: HealthInputs, summarised: boolean): Health[] {
  const wanted = [status.desiredReplicas, status.desiredNumberScheduled, spec.replicas, status.replicas]
    .map(countOf)
    .find((count) => count !== undefined);
  if (wanted === undefined) return [];
  const counts = {
    updated: countOf(status.updatedReplicas ?? status.updatedNumberScheduled),
    ready: countOf(status.readyReplicas ?? status.numberReady),
    available: countOf(status.availableReplicas ?? status.numberAvailable),
  };
  const verdicts = Object.entries(counts).flatMap(([state, count]) => {
    if (count === undefined || (state === 'updated' && keepsOldPods(spec))) return [];
    return count < wanted ? progressing(`${count} of ${wanted} replicas are ${state}`) : ready();
  });
  const unavailable = countOf(status.unavailableReplicas ?? status.numberUnavailable) ?? 0;
  if (unavailable > 0) return [...verdicts, progressing(`${unavailable} of ${wanted} replicas are unavailable`)];
  // Go leaves out a count of zero, so replicas that are updated and nothing else are not ready.
  const noneReady = counts.updated !== undefined && counts.ready === undefined && counts.available === undefined;
  if (noneReady && wanted > 0 && !summarised) return [progressing(`0 of ${wanted} replicas are ready`)];
  return verdicts;
}

/** Under `OnDelete`, or with a partition, some pods are meant to stay as they are. */
function keepsOldPods(spec: Fields): boolean {
  const strategy = fieldsOf(spec.updateStrategy);
  const partition = textOf(strategy.partition ?? fieldsOf(strategy.rollingUpdate).partition);
  return strategy.type === 'OnDelete' || Number.parseInt(partition, 10) > 0;
}

// Judges an object by the other fields of its status: a phase or a state, a flag, an error, or a
// count of replicas.
import { countOf, fieldsOf, Health, type HealthInputs, itemsOf, type RawFields, textOf, withCause } from '../rule.ts';
import { meaningOf, wordsOf } from './words.ts';

const PHASE_NAMES = ['phase', 'state', 'status', 'health', 'compliant'];

/** Fields that do not describe the present, such as `lastBackupStatus` and `desiredState`. */
const NOT_CURRENT = /^(last(?!Operation|Reconcil|Sync)|previous|prior|desired|target|next)/;

/**
 * Kinds that run to completion, so that `Running` means not finished. Kinds that run on a schedule
 * or process a stream are excluded.
 */
const TASK =
  /^(?!.*(Cron|Schedule|Flink|Stream)).*(Backup|Build|Experiment|Job|Migration|Restore|Run|Snapshot|Task|Workflow)$/;

const VERDICTS = {
  bad: Health.failed,
  paused: Health.suspended,
  busy: Health.progressing,
  good: (): Health => Health.ready(),
};

/**
 * Reads `phase`, `state`, `status`, `health` and `compliant`, also when nested as in
 * `health.status`.
 */
export function readPhases(inputs: HealthInputs, saysReady: boolean): Health[] {
  const own = phasesIn(inputs, inputs.status, '');
  if (saysReady || own.length > 0) return own;
  // Without any of those, a field such as `clusterStatus` or `provisioningState` is taken to
  // describe the whole object.
  return Object.keys(inputs.status)
    .filter((name) => PHASE_NAMES.includes(wordsOf(name).at(-1) ?? '') && !NOT_CURRENT.test(name))
    .flatMap((name) => readPhase(inputs, inputs.status, name, ''));
}

/**
 * Reads the phases of an object's parts, as in `statuses.east.state`, `componentStatus[].phase` and
 * `storage.health`. If the object has a phase of its own, only a part's `health` counts, because
 * the controller has already taken the rest into account.
 */
export function readParts(inputs: HealthInputs): Health[] {
  const hasPhase = phasesIn(inputs, inputs.status, '').length > 0;
  return Object.entries(inputs.status).flatMap(([name, value]) => {
    if (NOT_CURRENT.test(name) || PHASE_NAMES.includes(name)) return [];
    const holdsParts = /(status|statuses|states?|components|result)$|^lastOperation$/i.test(name);
    if (hasPhase || !holdsParts) return readPhase(inputs, fieldsOf(value), 'health', `${name}.`);
    const parts = [fieldsOf(value), ...itemsOf(value), ...Object.values(fieldsOf(value)).map(fieldsOf)];
    // `Unknown` is ignored, because a part that the controller cannot check stays so for ever.
    return parts.flatMap((part) => phasesIn(inputs, withoutUnknown(part), `${name}.`));
  });
}

function withoutUnknown(part: RawFields): RawFields {
  return Object.fromEntries(Object.entries(part).filter(([, value]) => textOf(value).toLowerCase() !== 'unknown'));
}

function phasesIn(inputs: HealthInputs, holder: RawFields, path: string): Health[] {
  return PHASE_NAMES.flatMap((name) => [
    ...readPhase(inputs, holder, name, path),
    ...PHASE_NAMES.flatMap((inner) => readPhase(inputs, fieldsOf(holder[name]), inner, `${path}${name}.`)),
  ]);
}

function readPhase({ kind }: HealthInputs, holder: RawFields, name: string, path: string): Health[] {
  const value = holder[name];
  if (typeof value !== 'string') return [];
  const meaning = /^(running|started)$/i.test(value) && TASK.test(kind) ? 'busy' : meaningOf(value);
  const cause = { reason: holder.reason, message: holder.message ?? holder.errorMessage ?? holder.error };
  return meaning ? [VERDICTS[meaning](withCause(`its ${path}${name} is ${value}`, cause))] : [];
}

/** Reads flags such as `ready: false` and `ready: 1/3`. */
export function readFlags({ status }: HealthInputs): Health[] {
  const flags = ['ready', 'healthy', 'available', 'readyToUse', 'synced'].flatMap((name) => {
    const value = textOf(status[name]).toLowerCase();
    const [, count, wanted] = /^(\d+)\/(\d+)$/.exec(value) ?? [];
    if (wanted)
      return Number(count) < Number(wanted) ? Health.progressing(`${count} of ${wanted} are ${name}`) : Health.ready();
    if (value === 'true') return Health.ready();
    return value === 'false' ? Health.progressing(withCause(`status.${name} is false`, status)) : [];
  });
  return status.paused === true ? [...flags, Health.suspended('it is paused')] : flags;
}

/** Reads the fields that hold text only while something is wrong. */
export function readErrors({ status }: HealthInputs): Health[] {
  return ['failureMessage', 'failureReason', 'errorMessage', 'errorDescription', 'error', 'errors'].flatMap((name) => {
    const [first] = [status[name]].flat();
    const message = typeof first === 'string' ? first : textOf(fieldsOf(first).message);
    return message ? Health.failed(`it reports an error: ${message}`) : [];
  });
}

/** Reads counts of replicas that are named as on a Deployment or a DaemonSet. */
export function readReplicas({ spec, status }: HealthInputs, saysReady: boolean): Health[] {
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
    return count < wanted ? Health.progressing(`${count} of ${wanted} replicas are ${state}`) : Health.ready();
  });
  const unavailable = countOf(status.unavailableReplicas ?? status.numberUnavailable) ?? 0;
  if (unavailable > 0) return [...verdicts, Health.progressing(`${unavailable} of ${wanted} replicas are unavailable`)];
  // Go's `omitempty` leaves out a count of zero. So if only the updated replicas are counted, none
  // is ready.
  const noneReady = counts.updated !== undefined && counts.ready === undefined && counts.available === undefined;
  if (noneReady && wanted > 0 && !saysReady) return [Health.progressing(`0 of ${wanted} replicas are ready`)];
  return verdicts;
}

/** Under `OnDelete`, or with a partition, some pods are meant to stay as they are. */
function keepsOldPods(spec: RawFields): boolean {
  const strategy = fieldsOf(spec.updateStrategy);
  const partition = textOf(strategy.partition ?? fieldsOf(strategy.rollingUpdate).partition);
  return strategy.type === 'OnDelete' || Number.parseInt(partition, 10) > 0;
}

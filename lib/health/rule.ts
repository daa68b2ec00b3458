// What a health rule reads and returns, and the helpers for reading it. Any field may be missing or
// have another type, because a custom resource's status has whatever shape its author chose, and a
// file may have been edited by hand. So the helpers accept any value, and never throw.

export interface Health {
  /** `Failed` is not final: it means that waiting alone is not likely to help. */
  health: 'Ready' | 'Progressing' | 'Failed' | 'Suspended' | 'Terminating';
  /** Why, as a clause to follow the object's name. It may be empty for `Ready`. */
  message: string;
  /** Set for a workload that is not ready, yet has an available pod. */
  serving?: true;
  /** Set when it is `Ready` only because no rule could judge it. The message says so. */
  unjudged?: true;
  /**
   * Set for a custom resource that has no status, when it is not known whether its kind ever gets
   * one.
   */
  unanswered?: true;
  /**
   * Set while its controller is given time to write a first status. From this time on the object
   * counts as `Ready`, so the wait must never be reported as timed out.
   */
  answerDueAt?: number;
}

/** A JSON object whose fields have not been validated. */
export type RawFields = Readonly<Record<string, unknown>>;

/** One of an object's conditions. A field that is missing is empty or undefined. */
export interface ReportedCondition {
  type: string;
  /**
   * `True`, `False` and `Unknown` are normalised to this spelling, from any letter case or a
   * boolean.
   */
  status: string;
  reason: string;
  message: string;
  /** Its `lastTransitionTime`, in milliseconds since the epoch. */
  since: number | undefined;
  observedGeneration: number | undefined;
}

/** The object as a rule sees it, and the time. */
export interface HealthInputs {
  apiVersion: string;
  kind: string;
  metadata: RawFields;
  spec: RawFields;
  status: RawFields;
  conditions: ReportedCondition[];
  now: number;
}

export type KindRule = (inputs: HealthInputs) => Health;

/** Makes a verdict. The message is a clause, such as "it is not bound to a volume yet". */
export const Health = {
  ready: (message = ''): Health => ({ health: 'Ready', message }),
  progressing: (message: string): Health => ({ health: 'Progressing', message }),
  failed: (message: string): Health => ({ health: 'Failed', message }),
  suspended: (message: string): Health => ({ health: 'Suspended', message }),
};

export const NOT_OBSERVED: Health = Health.progressing('its controller has not seen the latest spec');
export const TERMINATING: Health = { health: 'Terminating', message: 'it is being deleted' };

/**
 * How long a problem may last before it is a failure. It is a Deployment's default
 * `progressDeadlineSeconds`.
 */
const FAILS_AFTER_MS = 10 * 60_000;

export function fieldsOf(value: unknown): RawFields {
  return typeof value === 'object' && value !== null && !Array.isArray(value) ? (value as RawFields) : {};
}

export function itemsOf(value: unknown): RawFields[] {
  return Array.isArray(value) ? value.map(fieldsOf) : [];
}

export function textOf(value: unknown): string {
  return ['string', 'number', 'bigint', 'boolean'].includes(typeof value) ? String(value) : '';
}

export function countOf(value: unknown): number | undefined {
  return /^-?\d+$/.test(textOf(value)) ? Number(value) : undefined;
}

export function isTrue(value: unknown): boolean {
  return textOf(value).toLowerCase() === 'true';
}

/** A condition's status, with `True`, `False` and `Unknown` in their usual spelling. */
export function statusOf(value: unknown): string {
  return (
    ['True', 'False', 'Unknown'].find((word) => word.toLowerCase() === textOf(value).toLowerCase()) ?? textOf(value)
  );
}

/** Conditions come as a list, or from a few controllers as a map by type. */
export function parseConditions(conditions: unknown): ReportedCondition[] {
  const byType = Object.entries(fieldsOf(conditions)).map(([type, each]): RawFields => ({ type, ...fieldsOf(each) }));
  return [...itemsOf(conditions), ...byType].map((condition) => ({
    type: textOf(condition.type),
    status: statusOf(condition.status),
    reason: textOf(condition.reason),
    message: textOf(condition.message),
    since: Date.parse(textOf(condition.lastTransitionTime)) || undefined,
    observedGeneration: countOf(condition.observedGeneration),
  }));
}

/**
 * The condition of this type, provided that it has `status` if that is given. If there are several,
 * the last counts, since some controllers keep a history.
 */
export function conditionOf(
  { conditions }: HealthInputs,
  type: string,
  status?: string,
): ReportedCondition | undefined {
  const condition = conditions.findLast((each) => each.type.toLowerCase() === type.toLowerCase());
  return status === undefined || condition?.status === status ? condition : undefined;
}

/** A summary followed by the controller's own words: `summary (reason): message`. */
export function withCause(summary: string, cause: { reason?: unknown; message?: unknown } | undefined): string {
  const [reason, message] = [textOf(cause?.reason), textOf(cause?.message)];
  return `${summary}${reason && ` (${reason})`}${message && `: ${message}`}`;
}

/**
 * `Progressing` at first, and `Failed` once the condition has lasted. It is for a problem that is
 * normal for a while, such as a pod that waits for a node to be launched.
 */
export function failedIfLasting({ now }: HealthInputs, summary: string, condition: ReportedCondition): Health {
  const lasting = condition.since !== undefined && now - condition.since >= FAILS_AFTER_MS;
  return (lasting ? Health.failed : Health.progressing)(withCause(summary, condition));
}

/**
 * Whether the controller has yet to report on the latest spec. It is for kinds whose controller
 * always writes `observedGeneration`, so a missing one counts as behind. For other kinds, use
 * `isStale`.
 */
export function isUnobserved({ metadata, status }: HealthInputs): boolean {
  if (Object.keys(status).length === 0) return true;
  return (countOf(status.observedGeneration) ?? 0) < (countOf(metadata.generation) ?? 0);
}

/**
 * Whether the status, or this condition, names an earlier generation. One that names none is not
 * stale.
 */
export function isStale({ metadata, status }: HealthInputs, condition?: ReportedCondition): boolean {
  const generation = countOf(metadata.generation);
  if (generation === undefined) return false;
  // Generations start at 1, so a 0 in a condition means that its controller never sets the field.
  const seen = [countOf(status.observedGeneration), condition?.observedGeneration || undefined];
  return seen.some((each) => each !== undefined && each < generation);
}

const WORST_FIRST = ['Terminating', 'Failed', 'Suspended', 'Progressing', 'Ready'];

/** The worst of several verdicts on one object. If some are equally bad, it is the first of those. */
export function worstOf(verdicts: readonly Health[]): Health | undefined {
  return verdicts.toSorted((a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health))[0];
}

export function healthInputsOf(object: object, now: number): HealthInputs {
  const { apiVersion, kind, metadata, spec, status } = fieldsOf(object);
  return {
    apiVersion: textOf(apiVersion),
    kind: textOf(kind),
    metadata: fieldsOf(metadata),
    spec: fieldsOf(spec),
    status: fieldsOf(status),
    conditions: parseConditions(fieldsOf(status).conditions),
    now,
  };
}

// What the health rules read and say. Any field may be missing or of another type: a custom resource's status is
// whatever its author liked, and a file may have been edited by hand.

export interface Health {
  /** `Failed` is not final: it means that waiting alone is not likely to help. */
  health: 'Ready' | 'Progressing' | 'Failed' | 'Suspended' | 'Terminating';
  /** Why, as a clause to follow the object's name. It may be empty for `Ready`. */
  message: string;
  /** Set for a workload that is not ready, yet has an available pod. */
  serving?: true;
  /** Set when it is `Ready` only because no rule could judge it. The message says so. */
  unjudged?: true;
  /** Set for a custom resource that has no status, where nothing is known of whether its kind ever gets one. */
  unanswered?: true;
  /** Set while its controller is given time to answer. From then on it is `Ready`, so this wait must never time out. */
  answerDueAt?: number;
}

export type Fields = Readonly<Record<string, unknown>>;

export interface Reported {
  type: string;
  /** `True`, `False` and `Unknown` are spelt so, however they were written. */
  status: string;
  reason: string;
  message: string;
  since: number | undefined;
  observedGeneration: number | undefined;
}

export interface HealthInputs {
  apiVersion: string;
  kind: string;
  metadata: Fields;
  spec: Fields;
  status: Fields;
  conditions: Reported[];
  now: number;
}

export type KindRule = (facts: HealthInputs) => Health;

export const ready = (message = ''): Health => ({ health: 'Ready', message });
export const progressing = (message: string): Health => ({ health: 'Progressing', message });
export const failed = (message: string): Health => ({ health: 'Failed', message });
export const suspended = (message: string): Health => ({ health: 'Suspended', message });

export const UNSEEN: Health = progressing('its controller has not seen the latest spec');
export const TERMINATING: Health = { health: 'Terminating', message: 'it is being deleted' };

/** As long as a Deployment waits, by default, before it gives up on a rollout. */
const PATIENCE_MS = 10 * 60_000;

export function fieldsOf(value: unknown): Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value) ? (value as Fields) : {};
}

export function itemsOf(value: unknown): Fields[] {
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

export function statusOf(value: unknown): string {
  return (
    ['True', 'False', 'Unknown'].find((word) => word.toLowerCase() === textOf(value).toLowerCase()) ?? textOf(value)
  );
}

/** Conditions come as a list, or from a few controllers as a map by type. */
export function reportsOf(conditions: unknown): Reported[] {
  const byType = Object.entries(fieldsOf(conditions)).map(([type, each]): Fields => ({ type, ...fieldsOf(each) }));
  return [...itemsOf(conditions), ...byType].map((condition) => ({
    type: textOf(condition.type),
    status: statusOf(condition.status),
    reason: textOf(condition.reason),
    message: textOf(condition.message),
    since: Date.parse(textOf(condition.lastTransitionTime)) || undefined,
    observedGeneration: countOf(condition.observedGeneration),
  }));
}

/** The condition of a type, if it has the given status. Of several, the last counts: some controllers keep a history. */
export function conditionOf({ conditions }: HealthInputs, type: string, status?: string): Reported | undefined {
  const condition = conditions.findLast((each) => each.type.toLowerCase() === type.toLowerCase());
  return status === undefined || condition?.status === status ? condition : undefined;
}

/** Our words, followed by the controller's. */
export function because(summary: string, cause: { reason?: unknown; message?: unknown } | undefined): string {
  const [reason, message] = [textOf(cause?.reason), textOf(cause?.message)];
  return `${summary}${reason && ` (${reason})`}${message && `: ${message}`}`;
}

/** For trouble that is normal for a while, such as a pod that waits for a node to be launched. */
export function failedIfLasting({ now }: HealthInputs, summary: string, condition: Reported): Health {
  const lasting = condition.since !== undefined && now - condition.since >= PATIENCE_MS;
  return (lasting ? failed : progressing)(because(summary, condition));
}

/** For a kind whose controller always says which generation it saw. Until it has, status speaks of an earlier spec. */
export function isUnseen({ metadata, status }: HealthInputs): boolean {
  if (Object.keys(status).length === 0) return true;
  return (countOf(status.observedGeneration) ?? 0) < (countOf(metadata.generation) ?? 0);
}

/** Whether status as a whole, or this condition, says that it speaks of an earlier generation. */
export function isStale({ metadata, status }: HealthInputs, condition?: Reported): boolean {
  const generation = countOf(metadata.generation);
  if (generation === undefined) return false;
  // Generations start at 1, so a condition's 0 is a field that its controller never fills in.
  const seen = [countOf(status.observedGeneration), condition?.observedGeneration || undefined];
  return seen.some((each) => each !== undefined && each < generation);
}

const BY_GRAVITY = ['Terminating', 'Failed', 'Suspended', 'Progressing', 'Ready'];

/** Of several verdicts on one object, the first of the gravest. */
export function gravestOf(verdicts: readonly Health[]): Health | undefined {
  return verdicts.toSorted((a, b) => BY_GRAVITY.indexOf(a.health) - BY_GRAVITY.indexOf(b.health))[0];
}

export function factsOf(object: object, now: number): HealthInputs {
  const { apiVersion, kind, metadata, spec, status } = fieldsOf(object);
  return {
    apiVersion: textOf(apiVersion),
    kind: textOf(kind),
    metadata: fieldsOf(metadata),
    spec: fieldsOf(spec),
    status: fieldsOf(status),
    conditions: reportsOf(fieldsOf(status).conditions),
    now,
  };
}

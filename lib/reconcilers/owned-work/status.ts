// Reads a Work's status, for its owner and for the commands that show it. Only what the Work has
// reported about its present generation counts. Callers decide by the typed values that these
// functions return, and need not know a Work's reasons.

import { bounded, type Condition, findCondition, type Live } from '../../api/index.ts';
import { type ManifestCondition, SKIP_REASONS } from '../../apply/index.ts';
import type { Work } from '../work/resource.ts';

export type LiveWork = Live<NonNullable<typeof Work.body>>;

/** What a Work's status means to its owner. */
export interface WorkState {
  /**
   * - `unobserved`: the Work has not reported on its present spec yet.
   * - `progressing`: it is not ready, and waiting may be enough.
   * - `failed`: it is not ready, and waiting is not likely to help.
   * - `ready`: its `Ready` condition is true.
   */
  state: 'unobserved' | 'progressing' | 'failed' | 'ready';
  /** Whether its cluster does not answer, in which case nothing is known about its objects. */
  unreachable: boolean;
  /** Whether it only waits for something in its `dependsOn`. */
  awaitsDependency?: boolean;
  /**
   * The reason and message of its `Ready` condition. They are for display: decide by the fields
   * above.
   */
  reason: string;
  message: string;
}

/**
 * The reasons of `Ready` and `Available` which mean that an object was applied, and is not expected
 * to become ready.
 */
const FAILURE_REASONS = ['Failed', 'TimedOut'];

export const WAITING_FOR_DEPENDENCY = 'WaitingForDependency';

/**
 * A conflict or a dropped connection can fail an attempt or two. That must not halt a rollout or
 * raise an alert.
 */
const ATTEMPTS_BEFORE_FAILED = 3;

/** The Work's status, or undefined if it describes an earlier generation. */
export function currentStatusOf({ metadata, status }: LiveWork): LiveWork['status'] {
  return status?.observedGeneration === metadata.generation ? status : undefined;
}

/**
 * A condition of the Work, or undefined if it describes an earlier generation. A condition that the
 * last reconcile did not set can be older than the rest of the status.
 */
export function currentConditionOf(work: LiveWork, type: string): Condition | undefined {
  const condition = findCondition(currentStatusOf(work)?.conditions, type);
  return condition?.observedGeneration === work.metadata.generation ? condition : undefined;
}

/** The status of each object on which the Work has reported at its present generation. */
export function currentObjectsOf(work: LiveWork): ManifestCondition[] {
  return (currentStatusOf(work)?.manifestConditions ?? []).filter(({ conditions }) =>
    conditions.some(({ observedGeneration }) => observedGeneration === work.metadata.generation),
  );
}

export function workStateOf(work: LiveWork): WorkState {
  const ready = currentConditionOf(work, 'Ready');
  if (!ready) {
    const message = 'Its Work has not reported on this spec yet.';
    return { state: 'unobserved', unreachable: false, reason: 'Pending', message };
  }
  const { reason, message } = ready;
  const details = { unreachable: reason === 'ClusterUnreachable', reason, message };
  if (ready.status === 'True') return { ...details, state: 'ready' };
  if (reason === WAITING_FOR_DEPENDENCY) return { ...details, state: 'progressing', awaitsDependency: true };
  const retry = work.status?.retry;
  const keepsFailing = retry ? retry.attempts >= ATTEMPTS_BEFORE_FAILED : FAILURE_REASONS.includes(reason);
  return { ...details, state: keepsFailing || currentConditionOf(work, 'Stalled') ? 'failed' : 'progressing' };
}

/** Whether the Work has reported on its present spec, and is not ready. */
export function reportsUnready({ state }: WorkState): boolean {
  return state === 'progressing' || state === 'failed';
}

/** The condition that says why an object has failed. An object that is still progressing has none. */
export function failureOf({ conditions }: ManifestCondition): Condition | undefined {
  return conditions.find(
    ({ type, status, reason }) =>
      status === 'False' &&
      (type === 'Available' ? FAILURE_REASONS.includes(reason) : !SKIP_REASONS.some((each) => each === reason)),
  );
}

/** Whether some object is unavailable, and has no available pod that serves in the meantime. */
export function isDown(work: LiveWork): boolean {
  return currentObjectsOf(work).some(isObjectDown);
}

/** A hook serves nobody, so one that has not finished takes nothing down. */
export function isObjectDown({ conditions, serving, hook }: ManifestCondition): boolean {
  return !hook && !serving && findCondition(conditions, 'Available')?.status === 'False';
}

/** A line shorter than this says too little, so later lines are dropped to leave it this much. */
const SHORTEST_LINE = 120;

/** Matches a field of a Work's spec where the Work's message advises the user to set it. */
const ADVISED_FIELD =
  /(?:^|\s)(?:spec\.(?=ignore|deletionPolicy|allowEmpty|health|timeout|propagationPolicy|applyStrategy)|(?=applyStrategy\.))(\w+)/g;

/**
 * The spec fields that a Work's message advises the user to set. The owner adds where to set them,
 * since it would undo an edit to the Work itself.
 */
export function advisedFieldsIn(message: string): string[] {
  return [...message.matchAll(ADVISED_FIELD)].map(([, field = '']) => field);
}

/**
 * Cuts a Work's message to `limit` characters. The message has a line for each object, which begins
 * with the object's name and ends with the cause, such as a pod's reason. Both ends matter, so each
 * line gets a share of the room, and a line that is too long loses its middle.
 */
export function shortenMessage(message: string, limit: number): string {
  if (message.length <= limit) return bounded(message, limit);
  const lines = message.split('\n').slice(0, Math.max(Math.floor(limit / SHORTEST_LINE), 1));
  const cuts = new Map<string, string>();
  let room = limit - (lines.length - 1);
  // The shortest lines are handled first, so that the room they do not use goes to the longer ones.
  for (const [index, line] of lines.toSorted((a, b) => a.length - b.length).entries()) {
    const share = Math.floor(room / (lines.length - index));
    const head = Math.floor(share / 2);
    const cut = line.length <= share ? line : `${line.slice(0, head)}…${line.slice(head + 1 - share)}`;
    if (!cuts.has(line)) cuts.set(line, cut);
    room -= cut.length;
  }
  return bounded(lines.map((line) => cuts.get(line)).join('\n'), limit);
}

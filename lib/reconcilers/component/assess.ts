// Derives a Component's status from its Work. It is pure. All three conditions are worked out on
// every reconcile, so that none can be left over from an earlier state.

import {
  bounded,
  type Condition,
  type ConditionUpdate,
  digest,
  findCondition,
  parseDuration,
  timestamp,
  titleOf,
  toJson,
} from '../../api/index.ts';
import { HELD } from '../../apply/index.ts';
import {
  advisedFieldsIn,
  currentConditionOf,
  currentObjectsOf,
  failureOf,
  isDown,
  type LiveWork,
  reportsUnready,
  shortenMessage,
  workStateOf,
} from '../owned-work/status.ts';
import type { ComponentSpec, ComponentStatus } from './resource.ts';

export interface ComponentInputs {
  spec: ComponentSpec;
  /** The Component's stored status. */
  previous: (ComponentStatus & { conditions?: Condition[] | undefined }) | undefined;
  /** The Work as it stands after this reconcile's write. */
  work: LiveWork | undefined;
  /**
   * The manifests that the Work was given. They differ from the spec's only if the Work keeps
   * integers that version 0.1.0 rounded.
   */
  manifests?: ComponentSpec['manifests'] | undefined;
  /** Why the Work could not be read or written. */
  error?: string | undefined;
  now: number;
}

export interface Assessment extends Explanation {
  /** Whether the add-on is as the spec asks. */
  settled: boolean;
  status: ComponentStatus;
  conditions: ConditionUpdate[];
  /**
   * When the present problem makes it Degraded, which may be in the past. Undefined if there is no
   * problem.
   */
  degradedAt: number | undefined;
}

interface Explanation {
  reason: string;
  message: string;
}

type ConditionState = Omit<ConditionUpdate, 'type'>;

/** Everything about the add-on that does not depend on the time. */
interface Observation extends Explanation {
  settled: boolean;
  /** Whether there is a problem that makes the Component Degraded if it lasts for `degradedAfter`. */
  troubled: boolean;
  available: ConditionState;
  progressing: ConditionState;
  status: Omit<ComponentStatus, 'troubledSince'>;
}

/**
 * Less than the limit of a condition's message, to leave room for a hint and for the count of
 * errors that did not fit.
 */
const ERRORS_LIMIT = 1800;
const SHORTEST_ERROR = 72;

export function assessComponent(inputs: ComponentInputs): Assessment {
  const { spec, previous, error, now } = inputs;
  const observers = { Managed: observeManaged, Unmanaged: observeUnmanaged, Removed: observeRemoved };
  const { settled, troubled, available, progressing, status, reason, message } =
    error === undefined ? observers[spec.managementState](inputs) : observeWithoutWork(inputs, error);
  // A timestamp has whole seconds. It is rounded up, so that the Component is never Degraded early.
  const troubledSince = troubled ? (previous?.troubledSince ?? timestamp(Math.ceil(now / 1000) * 1000)) : undefined;
  const degradedAt = troubledSince ? Date.parse(troubledSince) + parseDuration(spec.degradedAfter) : undefined;
  let degraded: ConditionState = { status: false, reason: 'AsExpected' };
  if (degradedAt !== undefined) {
    degraded = now >= degradedAt ? { status: true, reason, message } : { status: false, reason: 'WithinGracePeriod' };
  } else if (spec.managementState === 'Unmanaged') degraded = available;
  return {
    settled,
    reason,
    message,
    degradedAt,
    status: { ...status, troubledSince },
    conditions: [
      { type: 'Available', ...available },
      { type: 'Progressing', ...progressing },
      { type: 'Degraded', ...degraded },
    ],
  };
}

function observeManaged(inputs: ComponentInputs): Observation {
  const { spec, previous, work } = inputs;
  if (!work) return observeWithoutWork(inputs, 'There is no Work yet.');
  const manifests = inputs.manifests ?? spec.manifests;
  const { bundles, targetNamespace } = spec;
  // A Component without the later fields keeps the hash that it has in its status.
  const content = bundles || targetNamespace ? { manifests, bundles, targetNamespace } : manifests;
  const revision = digest(toJson(content)).slice(0, 16);
  const { state, unreachable, awaitsDependency, reason, message: workMessage } = workStateOf(work);
  if (state === 'ready' && !work.metadata.deletionTimestamp) {
    const asExpected = { reason: 'AsExpected', message: '' };
    return {
      ...asExpected,
      settled: true,
      troubled: false,
      available: { ...asExpected, status: true },
      progressing: { ...asExpected, status: false },
      status: { version: spec.version, rolledOut: revision },
    };
  }

  const message = withHint(errorsOf(work) || workMessage, work);
  const available = {
    reason,
    message,
    status: availabilityOf(work, findCondition(previous?.conditions, 'Available')?.status === 'True'),
  };
  // If manifests can no longer be applied, as when their namespace was deleted, they have to be
  // rolled out again. Losing a pod or the connection does not undo a rollout.
  const isUndone = currentConditionOf(work, 'Applied')?.status === 'False' && !unreachable;
  const rolledOut = isUndone || work.metadata.deletionTimestamp ? undefined : previous?.rolledOut;
  const rolling = rolledOut !== revision;
  // An upgrade that is progressing without errors, while the add-on still serves, is not a problem.
  const upgrading = rolling && available.status === true && state === 'progressing' && !work.status?.retry;
  const goal = spec.version ? `version ${spec.version}` : 'the manifests';
  return {
    reason,
    message,
    settled: false,
    troubled: !upgrading && !awaitsDependency,
    available: available.status === true ? { status: true, reason: 'Serving' } : available,
    progressing: rolling
      ? { status: true, reason: 'RollingOut', message: `Rolling out ${goal}.` }
      : { status: false, reason: 'RolledOut' },
    // The hash is dropped during a rollout, so that going back to the earlier manifests counts as a
    // rollout too.
    status: { version: previous?.version, rolledOut: rolling ? undefined : rolledOut },
  };
}

/**
 * An add-on is available while all its manifests are applied, and each workload has an available
 * pod.
 */
function availabilityOf(work: LiveWork, wasInstalled: boolean): boolean | 'Unknown' {
  if (work.metadata.deletionTimestamp) return false;
  if (workStateOf(work).unreachable) return 'Unknown';
  const { status: applied, reason } = currentConditionOf(work, 'Applied') ?? {};
  // While a change is held, the add-on goes on serving as it was, if it has been installed at all.
  if (reason === HELD) return !isDown(work) && wasInstalled;
  if (applied === 'False' || isDown(work)) return false;
  return applied === 'True' && currentObjectsOf(work).length > 0 ? true : 'Unknown';
}

/**
 * A line for each object that has an error. The more there are, the shorter each is cut, so that
 * the last ones are not lost.
 */
function errorsOf(work: LiveWork): string {
  if (work.metadata.deletionTimestamp || workStateOf(work).unreachable) return '';
  const objects = currentObjectsOf(work);
  if (!objects.some(failureOf)) return '';
  const errors = objects.flatMap((object) => {
    const { identifier, conditions } = object;
    const problem =
      failureOf(object) ?? conditions.find(({ type, status }) => type === 'Available' && status === 'False');
    if (!problem) return [];
    const title = titleOf(identifier.kind, identifier);
    return problem.message.startsWith(title) ? problem.message : `${title}: ${problem.message}`;
  });
  const shown = errors.slice(0, ERRORS_LIMIT / SHORTEST_ERROR);
  const lines = shown.map((error) => shortenMessage(error, Math.floor(ERRORS_LIMIT / shown.length) - 1));
  if (errors.length > shown.length) lines.push(`And ${errors.length - shown.length} more.`);
  return lines.join('\n');
}

/**
 * A Work's message may advise setting a field that a Component does not have. This adds what to do
 * then.
 */
function withHint(message: string, { metadata }: LiveWork): string {
  const unsupported = advisedFieldsIn(message).filter((field) => field !== 'health' && field !== 'allowEmpty');
  if (unsupported.length === 0) return message;
  const hint = metadata.deletionTimestamp
    ? 'Set that on the Work that is named after this Component.'
    : `A Component has no ${unsupported[0]}. To use a Work instead, set managementState to Unmanaged before you delete the Component, so that the add-on stays.`;
  return `${bounded(message, ERRORS_LIMIT + 20)}\n${hint}`;
}

function observeUnmanaged({ previous }: ComponentInputs): Observation {
  const explanation = { reason: 'Unmanaged', message: 'Nothing is touched until managementState is Managed again.' };
  const unknown = { ...explanation, status: 'Unknown' } as const;
  const status = { version: previous?.version, rolledOut: undefined };
  return { ...explanation, settled: true, troubled: false, available: unknown, progressing: unknown, status };
}

function observeRemoved({ previous, work }: ComponentInputs): Observation {
  const workState = work && workStateOf(work);
  const phase = work ? 'Removing' : 'Removed';
  return {
    ...(work && workState && reportsUnready(workState)
      ? { reason: workState.reason, message: withHint(workState.message, work) }
      : { reason: phase, message: work ? 'The add-on is being taken down.' : '' }),
    settled: !work,
    troubled: Boolean(work),
    available: { status: false, reason: phase },
    progressing: { status: Boolean(work), reason: phase },
    status: { version: work && previous?.version, rolledOut: undefined },
  };
}

/** Nothing is known about the add-on, because its Work is missing or could not be read or written. */
function observeWithoutWork({ previous }: ComponentInputs, message: string): Observation {
  const explanation = { reason: 'WorkNotWritten', message };
  const unknown = { ...explanation, status: 'Unknown' } as const;
  const status = { version: previous?.version, rolledOut: previous?.rolledOut };
  return { ...explanation, settled: false, troubled: true, available: unknown, progressing: unknown, status };
}

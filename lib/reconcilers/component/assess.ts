// What a Component says of itself. All three conditions are worked out on every pass, so none can go stale.
import { bounded, type ConditionUpdate, digest, parseDuration, timestamp, titleOf, toJson } from '../../api/index.ts';
import { fieldsNamedIn, shortened } from '../owned-work/messages.ts';
import {
  currentConditionOf,
  failureOf,
  isDown,
  type LiveWork,
  objectsOf,
  UNREACHABLE,
  workStateOf,
} from '../owned-work/status.ts';
import type { ComponentSpec, ComponentStatus } from './resource.ts';

export interface Facts {
  spec: ComponentSpec;
  earlier: ComponentStatus | undefined;
  /** As it stands after this pass's write. */
  work: LiveWork | undefined;
  /** What the Work was given. They are the spec's, unless it keeps integers that the first release rounded. */
  manifests?: ComponentSpec['manifests'] | undefined;
  /** Why the Work could not be read or written. */
  error?: string | undefined;
  now: number;
}

export interface Assessment extends Said {
  /** Whether the add-on is as the spec asks. */
  settled: boolean;
  status: ComponentStatus;
  conditions: ConditionUpdate[];
  /** When trouble makes it Degraded, or did. */
  degradedAt: number | undefined;
}

interface Said {
  reason: string;
  message: string;
}

type State = Omit<ConditionUpdate, 'type'>;

interface Reading extends Said {
  settled: boolean;
  troubled: boolean;
  available: State;
  progressing: State;
  status: Omit<ComponentStatus, 'troubledSince'>;
}

/** Leaves a condition's message room for the count of errors that did not fit, and for a hint. */
const ERRORS_LIMIT = 1800;
const SHORTEST_ERROR = 72;

export function assess(facts: Facts): Assessment {
  const { spec, earlier, error, now } = facts;
  const read = { Managed: managed, Unmanaged: unmanaged, Removed: removed }[spec.managementState];
  const { settled, troubled, available, progressing, status, reason, message } =
    error === undefined ? read(facts) : blind(facts, error);
  // Rounded up, so that the whole seconds of a timestamp never make it Degraded early.
  const troubledSince = troubled ? (earlier?.troubledSince ?? timestamp(Math.ceil(now / 1000) * 1000)) : undefined;
  const degradedAt = troubledSince ? Date.parse(troubledSince) + parseDuration(spec.degradedAfter) : undefined;
  let degraded: State = { status: false, reason: 'AsExpected' };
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

function managed(facts: Facts): Reading {
  const { spec, earlier, work } = facts;
  if (!work) return blind(facts, 'There is no Work yet.');
  const revision = digest(toJson(facts.manifests ?? spec.manifests)).slice(0, 16);
  const { state, reason, message: told } = workStateOf(work);
  if (state === 'ready' && !work.metadata.deletionTimestamp) {
    const well = { reason: 'AsExpected', message: '' };
    return {
      ...well,
      settled: true,
      troubled: false,
      available: { ...well, status: true },
      progressing: { ...well, status: false },
      status: { version: spec.version, rolledOut: revision },
    };
  }

  const message = withHint(errorsOf(work) || told, work);
  const available = { reason, message, status: availabilityOf(work) };
  // What could not be applied has to be rolled out anew, as when the namespace was deleted. A lost pod does not.
  const undone = currentConditionOf(work, 'Applied')?.status === 'False' && reason !== UNREACHABLE;
  const rolledOut = undone || work.metadata.deletionTimestamp ? undefined : earlier?.rolledOut;
  const rolling = rolledOut !== revision;
  const upgrading = rolling && available.status === true && state === 'progressing' && !work.status?.retry;
  const goal = spec.version ? `version ${spec.version}` : 'the manifests';
  return {
    reason,
    message,
    settled: false,
    troubled: !upgrading,
    available: available.status === true ? { status: true, reason: 'Serving' } : available,
    progressing: rolling
      ? { status: true, reason: 'RollingOut', message: `Rolling out ${goal}.` }
      : { status: false, reason: 'RolledOut' },
    // Once other manifests have been applied, going back to those that had rolled out is a rollout too.
    status: { version: earlier?.version, rolledOut: rolling ? undefined : rolledOut },
  };
}

/** An add-on is available while all of it is applied, and each workload has a pod to serve with. */
function availabilityOf(work: LiveWork): boolean | 'Unknown' {
  if (work.metadata.deletionTimestamp) return false;
  if (workStateOf(work).reason === UNREACHABLE) return 'Unknown';
  const applied = currentConditionOf(work, 'Applied')?.status;
  if (applied === 'False' || isDown(work)) return false;
  return (applied === 'True' && objectsOf(work).length > 0) || 'Unknown';
}

/** Every object's error. The more there are, the shorter each is cut, so that the last are not lost. */
function errorsOf(work: LiveWork): string {
  if (work.metadata.deletionTimestamp || workStateOf(work).reason === UNREACHABLE) return '';
  const objects = objectsOf(work);
  if (!objects.some(failureOf)) return '';
  const errors = objects.flatMap((object) => {
    const { identifier, conditions } = object;
    const wrong =
      failureOf(object) ?? conditions.find(({ type, status }) => type === 'Available' && status === 'False');
    if (!wrong) return [];
    const title = titleOf(identifier.kind, identifier);
    return wrong.message.startsWith(title) ? wrong.message : `${title}: ${wrong.message}`;
  });
  const shown = errors.slice(0, ERRORS_LIMIT / SHORTEST_ERROR);
  const lines = shown.map((error) => shortened(error, Math.floor(ERRORS_LIMIT / shown.length) - 1));
  return [...lines, ...(errors.length > shown.length ? [`And ${errors.length - shown.length} more.`] : [])].join('\n');
}

/** A Work's advice may name a field that a Component does not have. */
function withHint(message: string, { metadata }: LiveWork): string {
  const lacking = fieldsNamedIn(message).filter((field) => field !== 'health' && field !== 'allowEmpty');
  if (lacking.length === 0) return message;
  const hint = metadata.deletionTimestamp
    ? 'Set that on the Work that is named after this Component.'
    : `A Component has no ${lacking[0]}. To use a Work instead, set managementState to Unmanaged before you delete the Component, so that the add-on stays.`;
  return `${bounded(message, ERRORS_LIMIT + 20)}\n${hint}`;
}

function unmanaged({ earlier }: Facts): Reading {
  const said = { reason: 'Unmanaged', message: 'Nothing is touched until managementState is Managed again.' };
  const unknown = { ...said, status: 'Unknown' } as const;
  const status = { version: earlier?.version, rolledOut: undefined };
  return { ...said, settled: true, troubled: false, available: unknown, progressing: unknown, status };
}

function removed({ earlier, work }: Facts): Reading {
  const standing = work && workStateOf(work);
  const phase = work ? 'Removing' : 'Removed';
  const told = standing?.state === 'progressing' || standing?.state === 'failed';
  return {
    ...(work && told
      ? { reason: standing.reason, message: withHint(standing.message, work) }
      : { reason: phase, message: work ? 'The add-on is being taken down.' : '' }),
    settled: !work,
    troubled: Boolean(work),
    available: { status: false, reason: phase },
    progressing: { status: Boolean(work), reason: phase },
    status: { version: work && earlier?.version, rolledOut: undefined },
  };
}

function blind({ earlier }: Facts, message: string): Reading {
  const said = { reason: 'WorkNotWritten', message };
  const unknown = { ...said, status: 'Unknown' } as const;
  const status = { version: earlier?.version, rolledOut: earlier?.rolledOut };
  return { ...said, settled: false, troubled: true, available: unknown, progressing: unknown, status };
}

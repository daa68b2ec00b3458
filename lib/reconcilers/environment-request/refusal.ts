// Why a Job has no pod. When admission refuses a pod, the Job's status does not change, and the only
// record is an Event.
import { type Context, compareText, Event, type Metadata, messageOf } from '../../api/index.ts';
import { amountOf } from '../../api/values/quantity.ts';

/** What the Job controller puts before the refusal. The pod's name in it differs with each try. */
const PREAMBLE = /^(\(combined from similar events\): )?Error creating: (pods "[^"]*" is forbidden: )?/;

/** Refusals of the pod for what it is: by Pod Security, a quota, a LimitRange, validation or a policy. */
const LASTING = [
  /violates PodSecurity|unable to validate against any security context constraint/,
  /failed quota: .* must specify/,
  /usage per (Container|Pod) is|limit to request ratio/,
  /^Pod "[^"]*" is invalid/,
  /admission webhook .* denied|ValidatingAdmissionPolicy .* denied/,
];

/**
 * The latest refusal of the Job's pod, in the API server's words. It only explains a delay, so Events
 * that cannot be read count as none. They are read as the reconciler, so that the request's account
 * needs no right for it.
 */
export async function readRefusal({ kube, log }: Context, { namespace, uid }: Metadata): Promise<string | undefined> {
  try {
    const fieldSelector = `involvedObject.uid=${uid},reason=FailedCreate`;
    const events = await kube.list(Event, { namespace, fieldSelector });
    const latest = events.toSorted((a, b) => compareText(a.lastTimestamp ?? '', b.lastTimestamp ?? '')).at(-1);
    return latest?.message?.replace(PREAMBLE, '');
  } catch (error) {
    log.warn("A Job's Events could not be read", { detail: messageOf(error) });
    return undefined;
  }
}

/**
 * Whether the same pod would be refused again, however long we waited. A provider cannot change, so it
 * then fails. Any other refusal may pass, such as that of a full quota or of a webhook that is down.
 */
export function isLasting(refusal: string): boolean {
  return LASTING.some((pattern) => pattern.test(refusal)) || exceedsWholeQuota(refusal);
}

/** Reads, for example, `exceeded quota: lab, requested: cpu=2, used: cpu=0, limited: cpu=500m`. */
function exceedsWholeQuota(refusal: string): boolean {
  const [, requested = '', limited = ''] = /requested: (\S+), used: \S+, limited: (\S+)/.exec(refusal) ?? [];
  const limits = amountsIn(limited);
  return [...amountsIn(requested)].some(([name, amount]) => amount > (limits.get(name) ?? Infinity));
}

function amountsIn(list: string): Map<string, number> {
  const entries = list.split(',').map((entry) => entry.split('='));
  return new Map(entries.map(([name = '', quantity]) => [name, amountOf(quantity)]));
}

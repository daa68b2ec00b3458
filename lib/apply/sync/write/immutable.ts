// A change that the existing object cannot take, and the one way past it: deleting the object and creating it again.
import { ApiError, isStatus, PermanentError } from '../../../api/errors.ts';
import type { Draft, Live } from '../../../api/object.ts';
import type { ApplyContext } from '../../context.ts';
import type { DesiredAndLive } from '../../diff/compare.ts';
import {
  DELETION_POLICY,
  HASH_ANNOTATION,
  isDeletable,
  type Propagation,
  propagationOf,
  RECREATE,
} from '../../manifests/annotations.ts';
import { describeIdentifier, groupKindOf, isSecret } from '../../manifests/identity.ts';
import { valueAt, withoutPaths } from '../../paths.ts';
import { sharedAllocations } from './allocation.ts';

/** How the API server, a CRD's rules and admission webhooks say it beyond doubt. */
const IMMUTABLE = /immutab|== oldSelf|oldSelf ==|(after|at|on) creation|once set/i;
/** How they also say it. These words fit a change freeze too. */
const UNCHANGEABLE = new RegExp(
  [
    "((may|must|can|should) ?not|can't|not (allowed|permitted) to) (be )?(change|modif|update|edit|alter|unset|add or remove)",
    '(chang|updat|modif)(e|es|ing|ying|ication)\\b.* (forbidden|not (allowed|permitted|supported))',
    'read-?only field|is read-?only',
  ].join('|'),
  'i',
);
const saysImmutable = (text: string): boolean => IMMUTABLE.test(text) || UNCHANGEABLE.test(text);

/** Whoever refuses it. */
export function isImmutableError(error: unknown, { identifier, draft, live }: DesiredAndLive): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  if (error.reason === 'AdmissionDenied') return saysImmutable(error.message);
  if (error.status !== 422) return false;
  // The server's own words about a Secret are withheld.
  if (isSecret(identifier)) return live.immutable === true || (draft.type ?? 'Opaque') !== live.type;
  const complaints = error.details?.causes?.map(({ message = '' }) => message) ?? [error.message];
  // A complaint begins with the value that it is about, and a user's own text may say anything.
  return complaints.some((text) => saysImmutable(text.replace(/^Invalid value: ("(\\.|[^"\\])*"|\{.*\}): /s, '')));
}

/**
 * "Cannot be modified" is also how a change freeze speaks, and that must not be got round by a deletion. A freeze denies
 * a harmless update too.
 */
export async function detectChangeFreeze(
  { target }: ApplyContext,
  { kind, live }: DesiredAndLive,
  refusal: ApiError,
): Promise<boolean> {
  if (refusal.reason !== 'AdmissionDenied' || IMMUTABLE.test(refusal.message)) return false;
  const harmless = { metadata: { annotations: { [HASH_ANNOTATION]: 'trial' } } };
  try {
    await target.asAccount.patch(kind, live.metadata, harmless, undefined, { dryRun: true });
    return false;
  } catch (error) {
    if (error instanceof ApiError && error.reason === 'AdmissionDenied') return true;
    throw error;
  }
}

/** `spec.selector cannot change`, in the words of an admission denial if it was one. */
export function describeImmutableFields(refusal: ApiError): string {
  const fields = [...new Set(refusal.details?.causes?.flatMap(({ field }) => field ?? []))].join(', ') || 'a field';
  return refusal.reason === 'AdmissionDenied'
    ? `${refusal.message}. So ${fields} cannot change`
    : `${fields} cannot change`;
}

/** Deletes the object so that `fresh` can be created, if the manifest allows that. Resolves to it while it lingers. */
export async function deleteForRecreation(
  context: ApplyContext,
  { identifier, kind, live }: DesiredAndLive,
  fresh: Draft,
  usual: Propagation,
  refusal: ApiError,
): Promise<Live | undefined> {
  const { asAccount } = context.target;
  const problem = describeImmutableFields(refusal);
  const refuse = (wayOut: string): never => {
    throw new PermanentError('ImmutableField', `${problem} on the existing object. Undo the change, or ${wayOut}`);
  };
  const isKept = !isDeletable(identifier, fresh.metadata);
  if (isKept) {
    refuse(
      'give the manifest another name, which leaves this object as it is. Only if all that it holds may be lost, ' +
        `annotate the manifest ${RECREATE}: "true" and ${DELETION_POLICY}: Delete as well.`,
    );
  }
  if (fresh.metadata.annotations?.[RECREATE] !== 'true') {
    refuse(
      'give the manifest another name, so that the new object is ready before this one goes. If it may be away for a ' +
        `moment, annotate the manifest ${RECREATE}: "true" to have it deleted and created again.`,
    );
  }
  // The name is checked last, so a 409 means that the new object is acceptable, and the old is not lost for nothing.
  const trial = withoutPaths(fresh, groupKindOf(identifier) === 'Service' ? sharedAllocations(fresh, live) : []);
  await asAccount.create(kind, trial, { dryRun: true }).catch((error: unknown) => {
    if (!isStatus(error, 409) && !(isStatus(error, 403) && freesQuota(error, fresh, live))) throw error;
  });

  const { uid } = live.metadata;
  await asAccount.delete(kind, identifier, { uid, propagationPolicy: propagationOf(fresh.metadata, usual) });
  context.event({
    reason: 'Recreated',
    message: `${describeIdentifier(identifier)} was deleted to be created again: ${problem}.`,
  });
  const left = await asAccount.get(kind, identifier);
  return left?.metadata.uid === uid ? left : undefined;
}

/** Whether the refusal is of a quota, and deleting the old object makes the room that the new one needs. */
function freesQuota({ message }: ApiError, fresh: Draft, live: Live): boolean {
  const [, limits] = /exceeded quota.* limited: (.*)/.exec(message) ?? [];
  if (!limits || /=0(,|$)/.test(limits)) return false;
  const needsOf = (service: unknown): string =>
    `${valueAt(service, ['spec', 'type']) ?? 'ClusterIP'} ${valueAt(service, ['spec', 'ports', 'length'])}`;
  return !limits.includes('services.') || needsOf(fresh) === needsOf(live);
}

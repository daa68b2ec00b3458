// Recognizes a change to an immutable field, and takes the only way past it if the manifest allows:
// deleting the object so that it can be created again. The API has no error code for such a
// refusal, so it is recognized by its wording.
import { ApiError, isStatus } from '../../../api/errors.ts';
import type { Draft, Live } from '../../../api/object.ts';
import type { ApplyContext, Propagation } from '../../context.ts';
import type { DesiredAndLive } from '../../diff/compare.ts';
import { PermanentObjectError } from '../../errors.ts';
import { DELETION_POLICY, HASH_ANNOTATION, isDeletable, propagationOf, RECREATE } from '../../manifests/annotations.ts';
import { describeIdentifier, groupKindOf, isSecret } from '../../manifests/identity.ts';
import { valueAt, withoutPaths } from '../../paths.ts';
import { sharedAllocations } from './allocation.ts';

/**
 * Wordings of the API server, of CRD validation rules and of admission webhooks that can only mean
 * an immutable field.
 */
const IMMUTABLE = /immutab|== oldSelf|oldSelf ==|(after|at|on) creation|once set/i;
/** Wordings that may mean an immutable field, but that a change freeze could use too. */
const PERHAPS_IMMUTABLE = new RegExp(
  [
    "((may|must|can|should) ?not|can't|not (allowed|permitted) to) (be )?(change|modif|update|edit|alter|unset|add or remove)",
    '(chang|updat|modif)(e|es|ing|ying|ication)\\b.* (forbidden|not (allowed|permitted|supported))',
    'read-?only field|is read-?only',
  ].join('|'),
  'i',
);
const saysImmutable = (text: string): boolean => IMMUTABLE.test(text) || PERHAPS_IMMUTABLE.test(text);

/**
 * Whether the write was refused for changing an immutable field, be it by the server, a CRD's rule
 * or a webhook.
 */
export function isImmutableError(error: unknown, { identifier, draft, live }: DesiredAndLive): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  if (error.reason === 'AdmissionDenied') return saysImmutable(error.message);
  if (error.status !== 422) return false;
  // Our client withholds the server's message about a Secret, since it may quote values. So the
  // cause is worked out from the objects.
  if (isSecret(identifier)) return live.immutable === true || (draft.type ?? 'Opaque') !== live.type;
  const complaints = error.details?.causes?.map(({ message = '' }) => message) ?? [error.message];
  // A message begins by quoting the invalid value. That is removed first, since a user's text might
  // contain any of these words.
  return complaints.some((text) => saysImmutable(text.replace(/^Invalid value: ("(\\.|[^"\\])*"|\{.*\}): /s, '')));
}

/**
 * Whether an admission denial comes from a change freeze, which must not be bypassed by deleting
 * the object. A freeze may use the same words as a denial of an immutable field, but it also denies
 * a harmless update, which this tries as a dry run.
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

/**
 * Such as `spec.selector cannot change`. If admission denied the change, its message comes first.
 */
export function describeImmutableFields(refusal: ApiError): string {
  const fields = [...new Set(refusal.details?.causes?.flatMap(({ field }) => field ?? []))].join(', ') || 'a field';
  return refusal.reason === 'AdmissionDenied'
    ? `${refusal.message}. So ${fields} cannot change`
    : `${fields} cannot change`;
}

/**
 * Deletes the object so that `fresh` can be created, or throws if the manifest does not allow that.
 * It resolves to the old object if that is still terminating.
 */
export async function deleteForRecreation(
  context: ApplyContext,
  pair: DesiredAndLive,
  fresh: Draft,
  defaultPolicy: Propagation,
  refusal: ApiError,
): Promise<Live | undefined> {
  const { identifier, kind, live } = pair;
  const { asAccount } = context.target;
  await checkRecreation(context, pair, fresh, refusal);
  const { uid } = live.metadata;
  await asAccount.delete(kind, identifier, { uid, propagationPolicy: propagationOf(fresh.metadata, defaultPolicy) });
  context.event({
    reason: 'Recreated',
    message: `${describeIdentifier(identifier)} was deleted to be created again: ${describeImmutableFields(refusal)}.`,
  });
  const left = await asAccount.get(kind, identifier);
  return left?.metadata.uid === uid ? left : undefined;
}

/** Throws unless the object may be deleted, and `fresh` could then be created. It changes nothing. */
export async function checkRecreation(
  context: ApplyContext,
  { identifier, kind, live }: DesiredAndLive,
  fresh: Draft,
  refusal: ApiError,
): Promise<void> {
  const { asAccount } = context.target;
  const problem = describeImmutableFields(refusal);
  const refuse = (wayOut: string): never => {
    throw new PermanentObjectError(
      'ImmutableField',
      `${problem} on the existing object. Undo the change, or ${wayOut}`,
    );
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
  // A dry run first shows that the new object is acceptable, so that the old one is not lost for
  // nothing. The server checks the name last, so a 409 means that all else is in order.
  const trial = withoutPaths(fresh, groupKindOf(identifier) === 'Service' ? sharedAllocations(fresh, live) : []);
  await asAccount.create(kind, trial, { dryRun: true }).catch((error: unknown) => {
    if (!isStatus(error, 409) && !(isStatus(error, 403) && freesQuota(error, fresh, live))) throw error;
  });
}

/**
 * Whether the refusal comes from a quota, and deleting the old object makes the room that the new
 * one needs.
 */
function freesQuota({ message }: ApiError, fresh: Draft, live: Live): boolean {
  const [, limits] = /exceeded quota.* limited: (.*)/.exec(message) ?? [];
  if (!limits || /=0(,|$)/.test(limits)) return false;
  const needsOf = (service: unknown): string =>
    `${valueAt(service, ['spec', 'type']) ?? 'ClusterIP'} ${valueAt(service, ['spec', 'ports', 'length'])}`;
  return !limits.includes('services.') || needsOf(fresh) === needsOf(live);
}

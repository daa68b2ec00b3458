// Server-side apply refuses some objects that a create or a patch accepts: a list that repeats a key, a null or an
// emptied map in a custom resource, a live object that no longer fits its schema, and `managedFields` at a version that
// has changed or gone. These are written the other way, as the same account. Nothing here deletes.
import { type ApiError, isStatus } from '../../../api/errors.ts';
import type { WriteOptions } from '../../../api/kube.ts';
import { type Draft, groupOf, type Kind, type Live, type ManagedFields } from '../../../api/object.ts';
import { type ApplyContext, managerOf } from '../../context.ts';
import type { DesiredAndLive } from '../../diff/compare.ts';
import { nonStatusEntriesOf } from '../../diff/field-owners.ts';
import { fieldSetOf, fieldsOfAll } from '../../diff/managed-fields.ts';
import { isBuiltIn } from '../../manifests/identity.ts';
import { type Path, withoutPaths } from '../../paths.ts';
import { appliedEntry, writeManagedFields } from './field-ownership.ts';
import { isImmutableError } from './immutable.ts';
import { merged } from './merge.ts';

/** The apply may have been refused for a misspelt field, which must not now be dropped in silence. */
const STRICT = { fieldValidation: 'Strict' } as const;
const CLAIM_TRIES = 5;

/** Whether the refusal may be the apply's own. One by RBAC, admission or storage would meet any other write too. */
export function mayBeSpecificToApply(error: unknown, pair?: DesiredAndLive): error is ApiError {
  if (!isStatus(error, 422, 500) || error.reason === 'AdmissionDenied' || isConflict(error)) return false;
  return error.status === 500 ? !/webhook|etcdserver/.test(error.message) : !(pair && isImmutableError(error, pair));
}

/** The object is no longer the one that was examined. */
export function isConflict(error: unknown): boolean {
  const overUid = isStatus(error, 422) && error.details?.causes?.some(({ field }) => field === 'metadata.uid');
  return Boolean(overUid) || isStatus(error, 409);
}

/** Fails with a 409 if the object exists. */
export async function createObject(context: ApplyContext, kind: Kind, fresh: Draft): Promise<Live> {
  const { asAccount } = context.target;
  let live: Live | undefined;
  try {
    return await asAccount.apply(kind, fresh, { createOnly: true });
  } catch (error) {
    if (!mayBeSpecificToApply(error)) throw error;
    live = await insteadOf(error, asAccount.create(kind, fresh, STRICT));
  }
  // A create books the server's defaults to us as well, and the next change would take them for dropped fields.
  const created = live;
  for (let tries = 0; tries < CLAIM_TRIES && live?.metadata.uid === created.metadata.uid; tries++) {
    try {
      return await writeManagedFields(context, kind, live, managedFieldsAfterApply(context, live, fresh));
    } catch (error) {
      // Its controller has begun to write its status.
      if (!isStatus(error, 409)) throw error;
      live = await asAccount.get(kind, fresh.metadata);
    }
  }
  return created;
}

/** Stores what the refused apply should have. */
export function patchInstead(
  context: ApplyContext,
  { identifier, kind, draft, live }: DesiredAndLive,
  dropped: readonly Path[],
  refusal: ApiError,
  options?: WriteOptions,
): Promise<Live> {
  const object = merged(live, draft, dropped, isBuiltIn(identifier));
  const metadata = { ...object.metadata, managedFields: managedFieldsAfterApply(context, live, draft) };
  return insteadOf(refusal, replaceObject(context, kind, { ...object, metadata }, { ...STRICT, ...options }));
}

/**
 * The manifest's fields as ours, and every manager at the manifest's version. With these a later apply can pass, and
 * knows what to remove.
 */
function managedFieldsAfterApply(context: ApplyContext, live: Live, draft: Draft): ManagedFields[] {
  const { apiVersion, metadata } = live;
  const identity = [['apiVersion'], ['kind'], ['metadata', 'name'], ['metadata', 'namespace']];
  const builtIn = isBuiltIn({ group: groupOf(live) });
  const ours = fieldSetOf(withoutPaths(draft, identity), fieldsOfAll(nonStatusEntriesOf(live)), builtIn);
  const theirs = (metadata.managedFields ?? []).filter(({ manager }) => manager !== managerOf(context));
  return [...theirs.map((entry) => ({ ...entry, apiVersion })), appliedEntry(context, apiVersion, ours)];
}

/** A patch, since an account need not have the right to update. Its `resourceVersion` guards it. */
export function replaceObject(
  { target }: ApplyContext,
  kind: Kind,
  object: Draft,
  options?: WriteOptions,
): Promise<Live> {
  const replacing = [{ op: 'replace', path: '', value: object }];
  return target.asAccount.patch(kind, object.metadata, replacing, undefined, options);
}

/** Where the object cannot even be decoded, the apply's words are the clearer, and do not quote the whole object. */
function insteadOf(refusal: ApiError, write: Promise<Live>): Promise<Live> {
  return write.catch((error: unknown) => {
    const isUndecodable = isStatus(error, 422) ? error.details?.causes?.[0]?.field === 'patch' : isStatus(error, 400);
    throw isUndecodable && (error as ApiError).reason !== 'AdmissionDenied' ? refusal : error;
  });
}

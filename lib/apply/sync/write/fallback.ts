// Server-side apply refuses some objects that a create or a patch accepts: a list that repeats a
// key, a null or an emptied map in a custom resource, a live object that no longer fits its schema,
// and `managedFields` at a version that has changed or gone. Such objects are created or patched
// instead, as the same account, and given the `managedFields` that an apply would have left.
// Nothing here deletes.
import { type ApiError, isStatus } from '../../../api/errors.ts';
import type { WriteOptions } from '../../../api/kube.ts';
import { type Draft, groupOf, type Kind, type Live, type ManagedFields } from '../../../api/object.ts';
import { type ApplyContext, managerOf } from '../../context.ts';
import type { DesiredAndLive } from '../../diff/compare.ts';
import { fieldSetOf, fieldsOfAll, nonStatusEntriesOf } from '../../diff/managed-fields.ts';
import { isBuiltIn } from '../../manifests/identity.ts';
import { type Path, withoutPaths } from '../../paths.ts';
import { appliedEntry, writeManagedFields } from './field-ownership.ts';
import { isImmutableError } from './immutable.ts';
import { mergeLocally } from './merge.ts';

/**
 * The apply may have been refused for a misspelt field, which the fallback must not silently drop.
 */
const STRICT = { fieldValidation: 'Strict' } as const;
const MANAGED_FIELDS_TRIES = 5;

/**
 * Whether a create or a patch might succeed where the apply was refused. A refusal by RBAC,
 * admission or storage, or of an immutable field, would meet any other write too.
 */
export function mayBeSpecificToApply(error: unknown, pair?: DesiredAndLive): error is ApiError {
  if (!isStatus(error, 422, 500) || error.reason === 'AdmissionDenied' || isConflict(error)) return false;
  return error.status === 500 ? !/webhook|etcdserver/.test(error.message) : !(pair && isImmutableError(error, pair));
}

/**
 * Whether a write failed because the object has been changed, created or replaced since it was
 * examined.
 */
export function isConflict(error: unknown): boolean {
  const isUidMismatch = isStatus(error, 422) && error.details?.causes?.some(({ field }) => field === 'metadata.uid');
  return Boolean(isUidMismatch) || isStatus(error, 409);
}

/** Fails with a 409 if the object exists. */
export async function createObject(context: ApplyContext, kind: Kind, fresh: Draft): Promise<Live> {
  const { asAccount } = context.target;
  let live: Live | undefined;
  try {
    return await asAccount.apply(kind, fresh, { createOnly: true });
  } catch (error) {
    if (!mayBeSpecificToApply(error)) throw error;
    live = await withClearerError(error, asAccount.create(kind, fresh, STRICT));
  }
  // After a create, `managedFields` attributes the server's defaults to us as well, and the
  // manifest's next change would take them for dropped fields. So our entry is cut down to the
  // manifest.
  const created = live;
  for (let tries = 0; tries < MANAGED_FIELDS_TRIES && live?.metadata.uid === created.metadata.uid; tries++) {
    try {
      return await writeManagedFields(context, kind, live, managedFieldsAfterApply(context, live, fresh));
    } catch (error) {
      // A conflict means that the object's controller has begun to write its status.
      if (!isStatus(error, 409)) throw error;
      live = await asAccount.get(kind, fresh.metadata);
    }
  }
  return created;
}

/**
 * Writes what the refused apply should have stored, by merging here and replacing the whole object.
 */
export function patchInstead(
  context: ApplyContext,
  { identifier, kind, draft, live }: DesiredAndLive,
  dropped: readonly Path[],
  refusal: ApiError,
  options?: WriteOptions,
): Promise<Live> {
  const object = mergeLocally(live, draft, dropped, isBuiltIn(identifier));
  const metadata = { ...object.metadata, managedFields: managedFieldsAfterApply(context, live, draft) };
  return withClearerError(refusal, replaceObject(context, kind, { ...object, metadata }, { ...STRICT, ...options }));
}

/**
 * The `managedFields` with the manifest's fields as ours, and with every entry at the manifest's
 * API version. With these a later apply can succeed, and knows what to remove.
 */
function managedFieldsAfterApply(context: ApplyContext, live: Live, draft: Draft): ManagedFields[] {
  const { apiVersion, metadata } = live;
  const identity = [['apiVersion'], ['kind'], ['metadata', 'name'], ['metadata', 'namespace']];
  const builtIn = isBuiltIn({ group: groupOf(live) });
  const ours = fieldSetOf(withoutPaths(draft, identity), fieldsOfAll(nonStatusEntriesOf(live)), builtIn);
  const theirs = (metadata.managedFields ?? []).filter(({ manager }) => manager !== managerOf(context));
  return [...theirs.map((entry) => ({ ...entry, apiVersion })), appliedEntry(context, apiVersion, ours)];
}

/**
 * Replaces the whole object, guarded by its `resourceVersion` if it has one. It is sent as a JSON
 * Patch, because a Work's account needs the right to patch, but not the right to update.
 */
export function replaceObject(
  { target }: ApplyContext,
  kind: Kind,
  object: Draft,
  options?: WriteOptions,
): Promise<Live> {
  const replacing = [{ op: 'replace', path: '', value: object }];
  return target.asAccount.patch(kind, object.metadata, replacing, undefined, options);
}

/**
 * If the fallback fails because the server cannot even decode the object, this throws the apply's
 * refusal instead. That one is clearer, and does not quote the whole object.
 */
function withClearerError(refusal: ApiError, write: Promise<Live>): Promise<Live> {
  return write.catch((error: unknown) => {
    const isUndecodable = isStatus(error, 422) ? error.details?.causes?.[0]?.field === 'patch' : isStatus(error, 400);
    throw isUndecodable && (error as ApiError).reason !== 'AdmissionDenied' ? refusal : error;
  });
}

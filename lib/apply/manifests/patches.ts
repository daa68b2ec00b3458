// Applies a Work's JSON patches (RFC 6902) to its manifests. Pure.
//
// The manifests of a Bundle are shared by every Work that a function reconciles, and a patch is a
// tenant's input. So this builds on `paths.ts`, which never mutates and never follows an inherited
// property, and not on a JSON Patch library.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { PermanentError } from '../../api/errors.ts';
import { titleOf } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import { bounded } from '../../api/values/text.ts';
import { isWithin, pathOf, valueAt, withValue } from '../paths.ts';
import { sizeOf } from '../status/size-limit.ts';
import type { Identifier } from './identity.ts';
import { identify, type PlacedManifest } from './manifest.ts';

const pointer = z
  .string()
  .max(1024)
  .regex(/^(\/([^/~]|~[01])*)+$/);

// `value` is not declared, because the API server would drop a declared field that is null.
const operationSchema = z.looseObject({
  op: z.enum(['add', 'remove', 'replace', 'move', 'copy', 'test']).describe('The operation. Most take a value.'),
  path: pointer.describe('A JSON Pointer, such as /spec/replicas. Within a key, write / as ~1 and ~ as ~0.'),
  from: pointer.optional().describe('The source, for move and copy.'),
});

export const PATCH_LIMIT = 100;

export const patchesSchema = z
  .array(
    z.object({
      target: z
        .object({
          kind: z.string().min(1).max(63).describe('The kind, such as Deployment.'),
          group: z.string().max(253).optional().describe('The API group. The default is any.'),
          name: z.string().max(253).optional().describe('The name. The default is every object of the kind.'),
          namespace: z.string().max(63).optional().describe('The namespace. The default is any.'),
        })
        .describe('The manifests to patch. It must match at least one.'),
      patch: z.array(operationSchema).min(1).max(100).describe('A JSON patch.'),
    }),
  )
  .max(PATCH_LIMIT);

export type ManifestPatch = z.output<typeof patchesSchema>[number];
type PatchOperation = ManifestPatch['patch'][number];

/** etcd stores no larger object. Without a limit, each `copy` could double a manifest. */
const MAX_COPIED_BYTES = 1_500_000;

class InapplicableError extends Error {}

/**
 * Applies the patches in their order. `namespace` is that of a manifest which names none. Throws
 * `PermanentError` for a patch that matches nothing or cannot be applied.
 */
export function applyPatches(
  manifests: readonly PlacedManifest[],
  patches: readonly ManifestPatch[],
  namespace: string,
): PlacedManifest[] {
  const patched = [...manifests];
  for (const { target, patch } of patches) {
    let matches = 0;
    for (const [index, { place, raw }] of patched.entries()) {
      const identifier = identify(raw);
      if (!isTarget(target, { ...identifier, namespace: identifier.namespace || namespace })) continue;
      matches++;
      patched[index] = { place, raw: patch.reduce((object, each) => applyOrExplain(object, each, identifier), raw) };
    }
    if (matches > 0) continue;
    const title = titleOf(target.kind, { namespace: target.namespace, name: target.name ?? '*' });
    throw new PermanentError(
      'PatchMatchesNothing',
      `The patch for ${title} matches no manifest, so nothing is applied. Correct its target, or remove it.`,
    );
  }
  return patched;
}

function isTarget(target: ManifestPatch['target'], identifier: Identifier): boolean {
  return (['kind', 'group', 'name', 'namespace'] as const).every(
    (field) => target[field] === undefined || target[field] === identifier[field],
  );
}

function applyOrExplain<T>(object: T, operation: PatchOperation, identifier: Identifier): T {
  try {
    return applyOperation(object, operation);
  } catch (error) {
    if (!(error instanceof InapplicableError)) throw error;
    throw new PermanentError(
      'PatchFailed',
      `The patch for ${titleOf(identifier.kind, identifier)} cannot ${operation.op} ${bounded(operation.path, 200)}: ` +
        `${error.message}. Nothing is applied until the patch is corrected.`,
    );
  }
}

function applyOperation<T>(object: T, { op, path: to, from, value }: PatchOperation): T {
  const path = pathOf(to);
  if (op === 'move' || op === 'copy') {
    if (from === undefined) throw new InapplicableError('it has no from');
    const source = pathOf(from);
    const moved = existingValue(object, source, 'nothing is at its from');
    if (op === 'move' && path.length > source.length && isWithin(path, source))
      throw new InapplicableError('a value cannot move into itself');
    const result = add(op === 'move' ? withValue(object, source, undefined) : object, path, moved);
    if (sizeOf(result) > MAX_COPIED_BYTES) throw new InapplicableError('the object would be too large');
    return result;
  }
  if (op !== 'remove' && value === undefined) throw new InapplicableError('it has no value');
  if (op === 'add') return add(object, path, value);
  const advice = op === 'replace' ? ', and only add sets a field that is missing' : '';
  const present = existingValue(object, path, `the manifest has no such field${advice}`);
  if (op !== 'test') return withValue(object, path, op === 'remove' ? undefined : value);
  if (!isDeepStrictEqual(present, value)) throw new InapplicableError('the manifest has another value');
  return object;
}

function existingValue(object: unknown, path: string[], problem: string): unknown {
  const isLength = path.at(-1) === 'length' && Array.isArray(valueAt(object, path.slice(0, -1)));
  const value = isLength ? undefined : valueAt(object, path);
  if (value === undefined) throw new InapplicableError(problem);
  return value;
}

function add<T>(object: T, path: string[], value: unknown): T {
  const [parentPath, key = ''] = [path.slice(0, -1), path.at(-1)];
  const parent = valueAt(object, parentPath);
  if (isJsonObject(parent)) return withValue(object, path, value);
  if (!Array.isArray(parent)) throw new InapplicableError('the manifest lacks its parent, which has to be added first');
  const index = key === '-' ? parent.length : Number(key);
  if (!/^(-|0|[1-9]\d*)$/.test(key) || index > parent.length) throw new InapplicableError('the list has no such place');
  return withValue(object, parentPath, parent.toSpliced(index, 0, value));
}

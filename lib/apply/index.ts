// The apply engine: it makes a cluster hold a Work's manifests, and reports what it found. One pass
// over a Work goes through the subfolders in this order:
//
// - `manifests/` validates the manifests and puts them in the order of applying.
// - `sync/` reads each object, decides what to do about it, and writes it. It finds differences
//   with the pure functions of `diff/`.
// - `status/` turns each result into an entry of `status.manifestConditions`, and sums them up.
// - `hooks/` runs the hooks of Helm and Argo CD before, among and after those writes.
// - `prune/` removes the objects that are no longer in the manifests.
// - `preview/` says what all of that would do. It is imported by its own files, so that a function
//   loads it only for a plan.
//
// Imports point one way: `hooks/` builds on `sync/`, that and `prune/` on `status/`, that on `diff/`,
// and that on `manifests/`. All of them use the files beside this one. The engine keeps nothing
// between passes: what it has to remember is on the Work, and in annotations on the objects.
export { type ApplyContext, isReadOnly, readNamespaceState, throwIfPassMustEnd } from './context.ts';
export { PermanentObjectError } from './errors.ts';
export { Delivery } from './hooks/delivery.ts';
export { HookObjects } from './hooks/hook-objects.ts';
export { chooseRun } from './hooks/occasion.ts';
export { type HookRun, hookRunSchema, newRun, withAnswer } from './hooks/record.ts';
export { HookRunner, type HookStore } from './hooks/runner.ts';
export { type HookObject, isHookObject, stepsOf } from './hooks/steps.ts';
export { RECREATE } from './manifests/annotations.ts';
export {
  describeIdentifier,
  groupKindOf,
  type Identifier,
  identifierSchema,
  identityOf,
  inventoryOf,
  isNamespace,
  isSecret,
} from './manifests/identity.ts';
export {
  identifiersIn,
  identify,
  type Manifest,
  type PlacedManifest,
  readManifest,
  readManifests,
  unpackLists,
} from './manifests/manifest.ts';
export { applyPatches, PATCH_LIMIT, patchesSchema } from './manifests/patches.ts';
export { hashOf, type ManifestInput, type PlannedObject, planObjects } from './manifests/plan.ts';
export { pointerOf, withSortedKeys } from './paths.ts';
export type { SiblingObject, SiblingWorks } from './prune/siblings.ts';
export { type TeardownResult, tearDown } from './prune/teardown.ts';
export { RequestCache } from './request-cache.ts';
export { HELD, type ObjectStatus, SKIP_REASONS } from './status/entry.ts';
export { isSuspended } from './status/read-back.ts';
export { type ApplyReport, buildReport, summarize, unknownConditions } from './status/report.ts';
export * from './status/schema.ts';
export { BYTE_LIMIT, checkRoom, sizeOf, tooLargeError } from './status/size-limit.ts';
export { checkPackedRoom, readStates, type StoredStates, storeStates } from './status/stored.ts';
export { applyAll, type PassStart } from './sync/apply.ts';
export { backoffEndOf } from './sync/conflict-backoff.ts';
export { type Gate, mayHostHooks } from './sync/waves.ts';
export { findHoldersOfAllocation } from './sync/write/allocation.ts';

// The apply engine: it makes a cluster hold a Work's manifests, and reports what it found. One pass
// over a Work goes through the subfolders in this order:
//
// - `manifests/` validates the manifests and puts them in the order of applying.
// - `sync/` reads each object, decides what to do about it, and writes it. It finds differences
//   with the pure functions of `diff/`.
// - `status/` turns each result into an entry of `status.manifestConditions`, and sums them up.
// - `prune/` removes the objects that are no longer in the manifests.
//
// Imports point one way: `sync/` and `prune/` build on `status/`, that on `diff/`, and that on
// `manifests/`. All of them use the files beside this one. The engine keeps nothing between passes:
// what it has to remember is in the Work's status, and in annotations on the objects.
export { type ApplyContext, isReadOnly, throwIfPassMustEnd } from './context.ts';
export { PermanentObjectError } from './errors.ts';
export { RECREATE } from './manifests/annotations.ts';
export {
  describeIdentifier,
  groupKindOf,
  type Identifier,
  identifierSchema,
  identityOf,
  inventoryOf,
} from './manifests/identity.ts';
export { identifiersIn, readManifests } from './manifests/manifest.ts';
export { type ManifestInput, type PlannedObject, planObjects } from './manifests/plan.ts';
export type { SiblingObject, SiblingWorks } from './prune/siblings.ts';
export { type TeardownResult, tearDown } from './prune/teardown.ts';
export { RequestCache } from './request-cache.ts';
export { isSuspended } from './status/read-back.ts';
export { type ApplyReport, buildReport, summarize, unknownConditions } from './status/report.ts';
export * from './status/schema.ts';
export { BYTE_LIMIT, checkRoom, sizeOf, trimToFit } from './status/size-limit.ts';
export { applyAll } from './sync/apply.ts';
export { backoffEndOf } from './sync/conflict-backoff.ts';
export { findHoldersOfAllocation } from './sync/write/allocation.ts';

export { type ApplyContext, isReadOnly, throwIfPassMustEnd } from './context.ts';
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
export { type ApplyReport, buildReport, GIVEN_UP, isPermanent, summarize, unknownConditions } from './status/report.ts';
export * from './status/schema.ts';
export { BYTE_LIMIT, checkRoom, sizeOf, trimToFit } from './status/size-limit.ts';
export { applyAll } from './sync/apply.ts';
export { backoffEndOf } from './sync/conflict-backoff.ts';
export { findHoldersOfAllocation } from './sync/write/allocation.ts';

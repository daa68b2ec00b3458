export { type ApplyContext, isPassive, throwIfGeneral } from './context.ts';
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
export { type Item, planOf, type Source } from './manifests/plan.ts';
export type { Listing, Neighbours } from './prune/siblings.ts';
export { type Teardown, tearDown } from './prune/teardown.ts';
export { GIVEN_UP, inShort, isPermanent, type Report, reportOf, unknown } from './status/report.ts';
export * from './status/schema.ts';
export { BYTE_LIMIT, checkRoom, fitted, sizeOf } from './status/size-limit.ts';
export { applyAll } from './sync/apply.ts';
export { pauseEnd } from './sync/conflict-backoff.ts';
export { findHoldersOfAllocation } from './sync/write/allocation.ts';

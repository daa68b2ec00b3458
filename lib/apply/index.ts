export { findHoldersOfAllocation } from './allocation.ts';
export { RECREATE } from './annotations.ts';
export { applyAll } from './apply.ts';
export { pauseEnd } from './fight.ts';
export { BYTE_LIMIT, checkRoom, fitted, sizeOf } from './fit.ts';
export {
  describe,
  groupKindOf,
  type Identifier,
  identifierSchema,
  identityOf,
  inventoryOf,
} from './identity.ts';
export type { Listing, Neighbours } from './listings.ts';
export { identifiersIn, readManifests } from './manifest.ts';
export { type Item, planOf, type Source } from './plan.ts';
export * from './records.ts';
export { GIVEN_UP, inShort, isPermanent, type Report, reportOf, unknown } from './report.ts';
export { isPassive, type Site, throwIfGeneral } from './site.ts';
export { type Teardown, tearDown } from './teardown.ts';

// The first release rounded integers beyond 2^53 on their way from an owner into its Work. Correcting such a Work
// would change a workload that nobody has asked to change, so it keeps its manifests until the template next changes.
import * as z from 'zod';
import { digest, toJson } from '../../api/index.ts';
import type { WorkSpec, WorkTemplate } from '../work/resource.ts';
import type { LiveWork } from './status.ts';

/** In the owner's `status.roundedIntegers`: no Work keeps a rounded integer, and none will again. */
const NONE = 'None';

export const roundedIntegersSchema = z
  .string()
  .optional()
  .describe('With integers beyond 2^53: a hash of the spec while a Work keeps them rounded, and otherwise None.');

export interface Rounding {
  /** For the owner's `status.roundedIntegers`. It is a hash of the template for as long as a Work keeps rounded ones. */
  record: string | undefined;
  /** The spec to give a Work: as wanted, or with the rounded manifests that it has. */
  specFor(wanted: WorkSpec, work: LiveWork | undefined): WorkSpec;
}

/**
 * The record tells a Work that was rounded from one that is behind, since an edit to the last digits of an integer can
 * leave a template that rounds to the same manifests.
 */
export function decideRounding(
  template: WorkTemplate,
  earlier: string | undefined,
  pairs: readonly { spec?: WorkSpec | undefined; work: LiveWork | undefined }[],
): Rounding {
  const exact = { record: NONE, specFor: (wanted: WorkSpec) => wanted };
  if (earlier === NONE) return exact;
  if (!hasLargeInteger(template)) return { ...exact, record: earlier && NONE };
  const record = digest(toJson(template)).slice(0, 16);
  if (earlier !== undefined && earlier !== record) return exact;
  const rounded = new Set(
    pairs.filter(({ spec, work }) => spec && work && isRounded(work, spec)).map(({ work }) => work),
  );
  // A cluster whose spec is unknown, as for a missing variable, may turn out to have rounded manifests too.
  if (rounded.size === 0 && !pairs.some(({ spec, work }) => work && !spec)) return exact;
  return {
    record,
    specFor: (wanted, work) => (work && rounded.has(work) ? { ...wanted, manifests: work.spec.manifests } : wanted),
  };
}

function hasLargeInteger(value: unknown): boolean {
  if (typeof value === 'object' && value !== null) return Object.values(value).some(hasLargeInteger);
  return typeof value === 'bigint';
}

/** Texts can be compared, because the API server returns the keys of both in sorted order. */
function isRounded(work: LiveWork, { manifests }: WorkSpec): boolean {
  const [held, wanted] = [toJson(work.spec.manifests), toJson(manifests)];
  return held !== wanted && held === JSON.stringify(JSON.parse(wanted));
}

// Version 0.1.0 rounded integers beyond 2^53 when it copied manifests from an owner into its Work.
// Correcting such a Work after an upgrade would change a workload that nobody has asked to change.
// So the Work keeps its rounded manifests until the owner's template next changes.
import * as z from 'zod';
import { digest, toJson } from '../../api/index.ts';
import type { WorkSpec, WorkTemplate } from '../work/resource.ts';
import type { LiveWork } from './status.ts';

/**
 * The value of `status.roundedIntegers` once no Work has rounded integers. It never changes again.
 */
const NONE = 'None';

export const roundedIntegersSchema = z
  .string()
  .optional()
  .describe(
    'Only set if the manifests have had an integer beyond 2^53. It is a hash of the spec while a Work still has the rounded value that version 0.1.0 wrote, and otherwise None.',
  );

export interface RoundingDecision {
  /**
   * What to write to the owner's `status.roundedIntegers`: a hash of the template for as long as a
   * Work keeps rounded integers.
   */
  record: string | undefined;
  /** The spec to give a Work: the wanted one, but with the Work's own manifests if it keeps them. */
  specFor(wanted: WorkSpec, work: LiveWork | undefined): WorkSpec;
}

/**
 * Decides which Works keep their rounded manifests. `recorded` is the owner's
 * `status.roundedIntegers`, and `pairs` has each Work with the spec that is wanted for it.
 *
 * Comparing manifests is not enough. A user may edit only the last digits of an integer, so that
 * the new template rounds to what the Work already has. The recorded hash reveals such an edit.
 */
export function decideRounding(
  template: WorkTemplate,
  recorded: string | undefined,
  pairs: readonly { spec?: WorkSpec | undefined; work: LiveWork | undefined }[],
): RoundingDecision {
  const exact = { record: NONE, specFor: (wanted: WorkSpec) => wanted };
  if (recorded === NONE) return exact;
  if (!hasLargeInteger(template)) return { ...exact, record: recorded && NONE };
  const record = digest(toJson(template)).slice(0, 16);
  if (recorded !== undefined && recorded !== record) return exact;
  const rounded = new Set(
    pairs.filter(({ spec, work }) => spec && work && isRounded(work, spec)).map(({ work }) => work),
  );
  // A Work whose wanted spec is unknown, for example because a variable is missing, may have
  // rounded manifests too. So the hash is kept until every Work has been compared.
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

/**
 * Whether the Work's manifests are the wanted ones after rounding. The two can be compared as JSON
 * text, because the API server returns the keys of both in sorted order.
 */
function isRounded(work: LiveWork, { manifests }: WorkSpec): boolean {
  const [held, wanted] = [toJson(work.spec.manifests), toJson(manifests)];
  return held !== wanted && held === JSON.stringify(JSON.parse(wanted));
}

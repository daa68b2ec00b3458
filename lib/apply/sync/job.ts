// A Job with a TTL is deleted when it has finished, and must not be taken for one that never ran.
import type { Draft, Live } from '../../api/object.ts';
import { bounded } from '../../api/values/text.ts';
import { groupKindOf, type Identifier } from '../manifests/identity.ts';
import { valueAt, withValue } from '../paths.ts';
import type { InventoryEntry } from '../status/schema.ts';

export type JobResult = NonNullable<InventoryEntry['finished']>;

export const TTL_PATH = ['spec', 'ttlSecondsAfterFinished'];

export function isJobWithTtl(identifier: Identifier, draft: Draft): boolean {
  return groupKindOf(identifier) === 'Job.batch' && valueAt(draft, TTL_PATH) !== undefined;
}

/** The TTL is held back until the result is in the inventory. With a short one, the Job could go unseen. */
export function withoutTtl(draft: Draft): Draft {
  return withValue(draft, TTL_PATH, undefined);
}

export function jobResultOf(job: Live, manifest: string): JobResult | undefined {
  const conditions = (valueAt(job, ['status', 'conditions']) ?? []) as Record<string, string | undefined>[];
  const end = conditions.find(({ type, status }) => (type === 'Complete' || type === 'Failed') && status === 'True');
  if (end?.type !== 'Failed') return end && { manifest };
  return { manifest, failure: bounded(end.message || end.reason || 'it failed', 200) };
}

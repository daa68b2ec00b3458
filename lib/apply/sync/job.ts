// A Job with `ttlSecondsAfterFinished` is deleted by the cluster after it has finished. It must not
// then be taken for a missing object and run again, so its result is recorded in the Work's
// inventory.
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

/**
 * The TTL is withheld until the Job's result is in the inventory. With a short TTL, the Job could
 * otherwise be deleted before we have seen it finish.
 */
export function withoutTtl(draft: Draft): Draft {
  return withValue(draft, TTL_PATH, undefined);
}

/**
 * Undefined while the Job has not finished. `manifest` is the hash of the manifest that it runs.
 */
export function jobResultOf(job: Live, manifest: string): JobResult | undefined {
  const conditions = (valueAt(job, ['status', 'conditions']) ?? []) as Record<string, string | undefined>[];
  const end = conditions.find(({ type, status }) => (type === 'Complete' || type === 'Failed') && status === 'True');
  if (end?.type !== 'Failed') return end && { manifest };
  return { manifest, failure: bounded(end.message || end.reason || 'it failed', 200) };
}

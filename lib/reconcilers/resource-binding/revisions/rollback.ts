// What each cluster is to have once a revision has been rolled back. The binding's spec is left alone,
// since it belongs to whoever applied it, and they would only apply it again.
import { contentHashOf, withContentOf } from '../content.ts';
import { deliveredContentOf, isOnTrial, previousContentOf } from '../last-ready.ts';
import { type DesiredWork, desiredWorkFor, isChosen, type Placement } from '../placement.ts';
import { type RevisionRecord, revisionWith } from './record.ts';
import type { RevisionSpec } from './resource.ts';

/**
 * The revision that the cluster goes back to if the last of `records` fails. There is none if that has
 * not changed the cluster, or if the cluster has never been ready before.
 */
export function wayBackOf(placement: Placement, records: readonly RevisionRecord[]): RevisionRecord | undefined {
  const { cluster, work, wasReady } = placement;
  const failed = records.at(-1);
  if (!work || !isOnTrial(placement, failed?.number) || contentHashOf(work.spec) !== failed?.clusters[cluster])
    return undefined;
  return revisionWith(records, cluster, previousContentOf({ work, wasReady }));
}

/**
 * Each cluster keeps the content that it has, unless it has a way back. Settings such as `suspend` still
 * follow the binding. A cluster without a Work gets none.
 *
 * A suspended Work may hold content that its cluster has never had, such as the very content that has
 * failed. It is resumed only with what the cluster did have, or else not at all.
 */
export async function desiredAfterRollback(
  placements: readonly Placement[],
  records: readonly RevisionRecord[],
  readSpec: (record: RevisionRecord) => Promise<RevisionSpec | undefined>,
): Promise<DesiredWork[]> {
  const specs = new Map<RevisionRecord, RevisionSpec | undefined>();
  const desired: DesiredWork[] = [];
  for (const placement of placements.filter(isChosen)) {
    const { cluster: name, work, wasReady, spec } = placement;
    if (!work) continue;
    const delivered = deliveredContentOf({ work, wasReady });
    const own = delivered === contentHashOf(work.spec) ? work.spec : undefined;
    const record = wayBackOf(placement, records) ?? (own ? undefined : revisionWith(records, name, delivered));
    if (record && !specs.has(record)) specs.set(record, await readSpec(record));
    const earlier = record && specs.get(record);
    const { labels = {}, variables = {} } = earlier?.clusters?.[name] ?? {};
    const content = (earlier && desiredWorkFor(earlier, { name, labels, variables }).spec) ?? own;
    if (content) desired.push({ cluster: name, spec: withContentOf(spec ?? work.spec, content) });
  }
  return desired;
}

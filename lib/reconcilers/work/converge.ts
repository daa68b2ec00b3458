// One reconcile of a Work that is not being deleted: apply or compare, prune, and report.
import { isDeepStrictEqual } from 'node:util';
import { type Context, findCondition, type Outcome, waiting } from '../../api/index.ts';
import {
  applyAll,
  BYTE_LIMIT,
  buildReport,
  checkRoom,
  groupKindOf,
  type Identifier,
  type InventoryEntry,
  identityOf,
  inventoryOf,
  type ManifestCondition,
  planObjects,
  readManifests,
  sizeOf,
  trimToFit,
  unknownConditions,
} from '../../apply/index.ts';
import { decideWorkOutcome, RESUME } from './outcome.ts';
import { prune } from './prune.ts';
import type { WorkObject, WorkStatus } from './resource.ts';
import { readSecretCopies } from './secrets.ts';
import { siblingWorksOf } from './siblings.ts';
import { createApplyContext, verifyClusterUid } from './target.ts';

export async function converge(work: WorkObject, context: Context<WorkStatus>): Promise<Outcome<WorkStatus>> {
  const { spec, status: earlier, metadata } = work;
  const { generation } = metadata;
  const applyContext = createApplyContext(work, context);
  const manifests = readManifests(spec.manifests);
  const specBytes = sizeOf({ spec, metadata });
  checkRoom(
    specBytes,
    manifests.map(({ identifier }) => identifier),
  );
  const clusterUid = await verifyClusterUid(work, applyContext);
  const objects = await planObjects(applyContext, [
    ...manifests,
    ...(await readSecretCopies(spec, applyContext, context)),
  ]);

  let inventory = earlier?.inventory ?? [];
  const start = {
    generation,
    inventory,
    entries: earlier?.manifestConditions ?? [],
    resumeAt: earlier?.cursor?.generation === generation ? earlier.cursor.next : undefined,
  };
  const trimmed = (entries: readonly ManifestCondition[]): ManifestCondition[] =>
    trimToFit(entries, BYTE_LIMIT - specBytes - sizeOf(inventory));
  const addToInventory = async (additions: InventoryEntry[]): Promise<void> => {
    const next = inventoryOf([...inventory, ...additions]);
    if (next.length === inventory.length && next.every((entry, index) => isDeepStrictEqual(entry, inventory[index])))
      return;
    inventory = next;
    // The stored entries are trimmed again, since the larger inventory leaves them less room.
    await context.saveStatus({
      inventory,
      clusterUid,
      ...(earlier?.manifestConditions && { manifestConditions: trimmed(start.entries) }),
    });
  };
  const { statuses, resumeAt, corrected } = await applyAll(applyContext, spec, objects, start, addToInventory);
  const entries = statuses.map(({ entry }) => entry);

  const cursor = resumeAt === undefined ? undefined : { generation, next: resumeAt };
  // The Work says that it is resuming only until every object has been seen at this generation.
  // After that, a pass that spans invocations still reports a real outcome. Otherwise a periodic
  // check would make the Work unready, and a failing Work would never run out of attempts.
  const current = entries.filter(({ conditions }) => conditions[0]?.observedGeneration === generation);
  if (cursor && current.length < objects.length) {
    return waiting(`${cursor.next} of ${objects.length} objects are done. The rest follow in the next invocation.`, {
      ...RESUME,
      status: { clusterUid, cursor, manifestConditions: trimmed(entries) },
      conditions: unknownConditions(['Applied', 'Available', 'Drifted'], RESUME.reason),
    });
  }

  const onlyCompared = spec.applyStrategy.type === 'ReportDiff';
  const report = buildReport(statuses, onlyCompared);
  const identities = new Set(objects.map(({ identifier }) => identityOf(identifier)));
  const isWanted = (entry: Identifier): boolean => identities.has(identityOf(entry));
  const pruning = await prune(
    applyContext,
    inventory.filter((entry) => !isWanted(entry)),
    { spec, isEmpty: manifests.length === 0, objects, entries, report },
    siblingWorksOf(work, context),
  );
  const staying = [
    ...inventory.filter(isWanted),
    ...pruning.remaining,
    ...pruning.deferred.map(({ identifier }) => identifier),
  ];
  // A kept object stays in the inventory only while the Work has a Namespace or a CRD whose
  // deletion would take it along.
  inventory = inventoryOf([
    ...staying,
    ...pruning.kept.filter((entry) => staying.some((each) => mayContain(each, entry))),
  ]);

  const { totals } = report;
  if (totals.drifted + corrected > 0) context.measure('DriftedObjects', totals.drifted + corrected);
  const hasStaleDiffCondition = !onlyCompared && findCondition(earlier?.conditions, 'DiffReported');
  return {
    ...decideWorkOutcome({ spec, entries, report, pruning, now: context.now() }),
    ...(cursor && { checkEvery: RESUME.checkEvery }),
    conditions: [
      ...report.conditions,
      ...(hasStaleDiffCondition ? [{ type: 'DiffReported', status: false, reason: 'NotRequested' }] : []),
    ],
    status: { inventory, totals, clusterUid, manifestConditions: trimmed(entries), cursor },
  };
}

/**
 * Whether the container is the object's Namespace, or may be its CRD. A CRD's name ends in its
 * group, but does not show its kind.
 */
function mayContain(container: Identifier, { namespace, group }: Identifier): boolean {
  if (groupKindOf(container) === 'Namespace') return container.name === namespace;
  return container.kind === 'CustomResourceDefinition' && container.name.endsWith(`.${group}`);
}

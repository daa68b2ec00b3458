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
  const used = sizeOf({ spec, metadata });
  checkRoom(
    used,
    manifests.map(({ identifier }) => identifier),
  );
  const clusterUid = await verifyClusterUid(work, applyContext);
  const items = await planObjects(applyContext, [
    ...manifests,
    ...(await readSecretCopies(spec, applyContext, context)),
  ]);

  let inventory = earlier?.inventory ?? [];
  const history = {
    generation,
    inventory,
    entries: earlier?.manifestConditions ?? [],
    resumeAt: earlier?.cursor?.generation === generation ? earlier.cursor.next : undefined,
  };
  const within = (entries: readonly ManifestCondition[]): ManifestCondition[] =>
    trimToFit(entries, BYTE_LIMIT - used - sizeOf(inventory));
  const { entries, resumeAt, corrected } = await applyAll(applyContext, spec, items, history, async (claimed) => {
    const next = inventoryOf([...inventory, ...claimed]);
    if (next.length === inventory.length && next.every((entry, index) => isDeepStrictEqual(entry, inventory[index])))
      return;
    inventory = next;
    // The entries are cut anew, since the inventory has grown into their room.
    await context.saveStatus({
      inventory,
      clusterUid,
      ...(earlier?.manifestConditions && { manifestConditions: within(history.entries) }),
    });
  });

  const cursor = resumeAt === undefined ? undefined : { generation, next: resumeAt };
  // Once every object has been seen, a later pass that spans invocations goes on giving the verdict. Were it to say
  // "resuming", a routine check would make the Work unready, and a failing one would never run out of attempts.
  const seen = entries.filter(({ conditions }) => conditions[0]?.observedGeneration === generation);
  if (cursor && seen.length < items.length) {
    return waiting(`${cursor.next} of ${items.length} objects are done. The rest follow in the next invocation.`, {
      ...RESUME,
      status: { clusterUid, cursor, manifestConditions: within(entries) },
      conditions: unknownConditions(['Applied', 'Available', 'Drifted'], RESUME.reason),
    });
  }

  const onlyCompared = spec.applyStrategy.type === 'ReportDiff';
  const report = buildReport(entries, onlyCompared);
  const identities = new Set(items.map(({ identifier }) => identityOf(identifier)));
  const isWanted = (entry: Identifier): boolean => identities.has(identityOf(entry));
  const pruning = await prune(
    applyContext,
    inventory.filter((entry) => !isWanted(entry)),
    { spec, isEmpty: manifests.length === 0, items, entries, report },
    siblingWorksOf(work, context),
  );
  const staying = [
    ...inventory.filter(isWanted),
    ...pruning.remaining,
    ...pruning.deferred.map(({ identifier }) => identifier),
  ];
  inventory = inventoryOf([
    ...staying,
    ...pruning.kept.filter((entry) => staying.some((each) => mayHold(each, entry))),
  ]);

  const { totals } = report;
  if (totals.drifted + corrected > 0) context.measure('DriftedObjects', totals.drifted + corrected);
  const lapsed = !onlyCompared && findCondition(earlier?.conditions, 'DiffReported');
  return {
    ...decideWorkOutcome({ spec, entries, report, pruning, now: context.now() }),
    ...(cursor && { checkEvery: RESUME.checkEvery }),
    conditions: [
      ...report.conditions,
      ...(lapsed ? [{ type: 'DiffReported', status: false, reason: 'NotRequested' }] : []),
    ],
    status: { inventory, totals, clusterUid, manifestConditions: within(entries), cursor },
  };
}

/** A CRD's name ends in its group. */
function mayHold(container: Identifier, { namespace, group }: Identifier): boolean {
  if (groupKindOf(container) === 'Namespace') return container.name === namespace;
  return container.kind === 'CustomResourceDefinition' && container.name.endsWith(`.${group}`);
}

// One reconcile of a Work that is not being deleted: run the hooks that are due, apply or compare,
// prune, and report.
import { type Context, failedForGood, findCondition, type Outcome, waiting } from '../../api/index.ts';
import {
  applyAll,
  buildReport,
  type Gate,
  groupKindOf,
  HELD,
  type Identifier,
  identityOf,
  inventoryOf,
  isHookObject,
  isReadOnly,
  type ObjectStatus,
  type PlannedObject,
  planObjects,
  unknownConditions,
} from '../../apply/index.ts';
import { WAITING_FOR_DEPENDENCY } from '../owned-work/status.ts';
import { checkRoomFor, isEmptyContent, readContent, refuseBrokenHooks, withSecretValues } from './content.ts';
import { findUnmetDependency, type UnmetDependency } from './dependencies.ts';
import { isRunDue, resumeDelivery } from './hooks.ts';
import { WorkLedger } from './ledger.ts';
import { decideWorkOutcome, RESUME } from './outcome.ts';
import { type PruneResult, prune } from './prune.ts';
import type { WorkObject, WorkStatus } from './resource.ts';
import { readSecretCopies } from './secrets.ts';
import { siblingWorksOf } from './siblings.ts';
import { createApplyContext, createTargetNamespace, verifyClusterUid } from './target.ts';
import { unchangedObjectsOf } from './unchanged.ts';

export async function converge(work: WorkObject, context: Context<WorkStatus>): Promise<Outcome<WorkStatus>> {
  const { spec, status: earlier, metadata } = work;
  const { generation } = metadata;
  const applyContext = createApplyContext(work, context);
  const content = await readContent(spec, context);
  const mayWrite = !isReadOnly(spec);
  if (mayWrite) refuseBrokenHooks(content);
  checkRoomFor(work, content);
  const clusterUid = await verifyClusterUid(work, applyContext);
  const ledger = new WorkLedger(work, context, clusterUid);
  const planned = await planObjects(applyContext, [
    ...(await withSecretValues(content.manifests, spec, context)),
    ...(await readSecretCopies(spec, applyContext, context)),
  ]);
  const hooks = planned.filter(isHookObject);
  const objects = planned.filter((object) => !isHookObject(object));
  const setting = { applyContext, spec, ledger, hooks };

  // Hooks that have begun are seen through, even if a dependency stops being ready meanwhile.
  const isMidRun = ledger.run?.content === content.hash && !ledger.run.finished;
  const dependency = mayWrite && !isMidRun ? await findUnmetDependency(work, context) : undefined;
  const mayChange = mayWrite && !dependency;
  const delivery = mayChange ? await resumeDelivery(setting, content.hash, objects) : undefined;
  if (mayChange) await createTargetNamespace(spec, planned, applyContext);

  const { entries: stored, addToInventory } = ledger;
  const mayPassOver = unchangedObjectsOf(work, context);
  const pass = (some: PlannedObject[], gate: Gate | undefined, resumeAt?: number): ReturnType<typeof applyAll> => {
    const start = { generation, entries: stored, inventory: ledger.inventory, resumeAt, gate, mayPassOver };
    return applyAll(applyContext, spec, some, start, addToInventory);
  };
  const gate = dependency
    ? { waitsFor: dependency.waitsFor, afterWave: -Infinity }
    : await delivery?.before(objects, async (missing, gate) => {
        const { statuses, resumeAt } = await pass(missing, gate);
        return resumeAt === undefined && !statuses.some(({ retry }) => retry);
      });
  const passed = await pass(
    objects,
    gate,
    earlier?.cursor?.generation === generation ? earlier.cursor.next : undefined,
  );
  const { resumeAt, corrected } = passed;

  const cursor = resumeAt === undefined ? undefined : { generation, next: resumeAt };
  // The Work says that it is resuming only until every object has been seen at this generation.
  // After that, a pass that spans invocations still reports a real outcome. Otherwise a periodic
  // check would make the Work unready, and a failing Work would never run out of attempts.
  const current = passed.statuses.filter(({ entry }) => entry.conditions[0]?.observedGeneration === generation);
  if (cursor && current.length < objects.length) {
    return waiting(`${cursor.next} of ${objects.length} objects are done. The rest follow in the next invocation.`, {
      ...RESUME,
      status: { ...ledger.stored(passed.statuses.map(({ entry }) => entry)), clusterUid, cursor },
      conditions: unknownConditions(['Applied', 'Available', 'Drifted'], RESUME.reason),
    });
  }

  const hooked = await delivery?.after(
    objects.map((object, index) => ({ ...object, ...(passed.statuses[index] as ObjectStatus) })),
  );
  const statuses = [...(hooked?.statuses ?? []), ...passed.statuses];
  const entries = statuses.map(({ entry }) => entry);
  const onlyCompared = spec.applyStrategy.type === 'ReportDiff';
  const report = buildReport(statuses, onlyCompared);

  const isEmpty = isEmptyContent(content);
  const isHeld = dependency !== undefined || Boolean(hooked?.needsAnotherPass);
  const pruning = await pruneDropped(ledger, planned, (dropped) =>
    prune(applyContext, dropped, { spec, isEmpty, isHeld, objects, entries, report }, siblingWorksOf(work, context)),
  );

  const { totals } = report;
  if (totals.drifted + corrected > 0) context.measure('DriftedObjects', totals.drifted + corrected);
  const hasStaleDiffCondition = !onlyCompared && findCondition(earlier?.conditions, 'DiffReported');
  const hasChanges =
    report.skipped.some(({ reason }) => reason === HELD) ||
    pruning.heldBy === 'replacement' ||
    isRunDue(setting, content.hash);
  let outcome = decideWorkOutcome({ spec, isEmpty, entries, report, pruning, now: context.now() });
  if (dependency && hasChanges && report.failures.length === 0) outcome = awaitDependency(dependency);
  if (hooked?.needsAnotherPass && outcome.type === 'ready') outcome = waiting('Hooks are still to run.', RESUME);
  return {
    ...outcome,
    ...((cursor || hooked?.needsAnotherPass) && { checkEvery: RESUME.checkEvery }),
    conditions: [
      ...report.conditions,
      ...(hasStaleDiffCondition ? [{ type: 'DiffReported', status: false, reason: 'NotRequested' }] : []),
    ],
    status: { ...ledger.stored(entries), totals, clusterUid, cursor },
  };
}

/** The dependency's readiness wakes the Work. The check is for deployments whose events do not say so. */
function awaitDependency({ waitsFor, cycle }: UnmetDependency): Outcome<never> {
  if (cycle) return failedForGood(cycle, { reason: 'DependencyCycle', checkEvery: '30s' });
  return waiting(`It waits for ${waitsFor}.`, { reason: WAITING_FOR_DEPENDENCY, overdue: false, checkEvery: '30s' });
}

/** Has the objects pruned that are no longer wanted, and leaves in the inventory what is still there. */
async function pruneDropped(
  ledger: WorkLedger,
  wanted: readonly PlannedObject[],
  remove: (dropped: WorkLedger['inventory']) => Promise<PruneResult>,
): Promise<PruneResult> {
  const identities = new Set(wanted.map(({ identifier }) => identityOf(identifier)));
  const isWanted = (entry: Identifier): boolean => identities.has(identityOf(entry));
  const pruning = await remove(ledger.inventory.filter((entry) => !isWanted(entry)));
  const staying = [
    ...ledger.inventory.filter(isWanted),
    ...pruning.remaining,
    ...pruning.deferred.map(({ identifier }) => identifier),
  ];
  // A kept object stays in the inventory only while the Work has a Namespace or a CRD whose
  // deletion would take it along.
  ledger.inventory = inventoryOf([
    ...staying,
    ...pruning.kept.filter((entry) => staying.some((each) => mayContain(each, entry))),
  ]);
  return pruning;
}

/**
 * Whether the container is the object's Namespace, or may be its CRD. A CRD's name ends in its
 * group, but does not show its kind.
 */
function mayContain(container: Identifier, { namespace, group }: Identifier): boolean {
  if (groupKindOf(container) === 'Namespace') return container.name === namespace;
  return container.kind === 'CustomResourceDefinition' && container.name.endsWith(`.${group}`);
}

// One pass over a Work's objects. One that fails does not stop the others.

import { ApiError } from '../../api/errors.ts';
import type { ApplyContext, ApplyPolicy } from '../context.ts';
import { identityOf } from '../manifests/identity.ts';
import { isPrerequisite } from '../manifests/order.ts';
import type { PlannedObject } from '../manifests/plan.ts';
import {
  chunksWithinDeadline,
  mapByRank,
  startWriteCutOff,
  WriteCutOffError,
  withinShareOfTime,
} from '../scheduling.ts';
import { statusEntryOf } from '../status/entry.ts';
import type { InventoryEntry, ManifestCondition } from '../status/schema.ts';
import { recentCorrections } from './conflict-backoff.ts';
import { ObjectSyncer } from './object-syncer.ts';
import { isPendingChange } from './pending.ts';

const TOO_SLOW =
  "the API server did not finish writing it within the function's time. Look for a slow admission webhook that matches it.";

/** What status held when the pass began. */
export interface PreviousStatus {
  generation: number;
  entries: readonly ManifestCondition[];
  inventory: readonly InventoryEntry[];
  /** Where an earlier invocation stopped, if one did. */
  resumeAt: number | undefined;
}

export interface ApplyResult {
  /** In the order of applying. One that this pass did not come to is as an earlier pass left it. */
  entries: ManifestCondition[];
  /** Where to go on, if time ran out. */
  resumeAt: number | undefined;
  corrected: number;
}

/**
 * `remember` is given each object before it can exist, so that a crash cannot lose it. It is not given one that the
 * account may not even read, since that could then never be proved gone.
 */
export async function applyAll(
  context: ApplyContext,
  policy: ApplyPolicy,
  items: readonly PlannedObject[],
  history: PreviousStatus,
  remember: (entries: InventoryEntry[]) => Promise<void>,
): Promise<ApplyResult> {
  const before = Map.groupBy(history.entries, ({ identifier }) => identityOf(identifier));
  const inventory = new Map(history.inventory.map((entry) => [identityOf(entry), entry]));
  const slots = items.map((item, index) => {
    const { identifier } = item;
    // A duplicate shares its identity with the original, and each keeps an entry of its own.
    const entry = before.get(identityOf(identifier))?.shift();
    const { finished } = inventory.get(identityOf(identifier)) ?? {};
    const corrections = recentCorrections(entry?.corrections, context.now());
    const isPending = item.error === undefined && isPendingChange(entry, item.hash, history.generation);
    const previous = { rollout: entry?.rollout, corrections, finished, isPending };
    const done = index < (history.resumeAt ?? 0) && entry?.conditions[0]?.observedGeneration === history.generation;
    return { identifier, item, previous, entry, done };
  });
  const due = slots.filter(({ done }) => !done);
  // What an earlier invocation did comes again if there is time, since its wakes have ended up in this one.
  const groups = [
    due.filter(({ identifier }) => isPrerequisite(identifier)),
    due.filter(({ identifier }) => !isPrerequisite(identifier)),
    slots.filter(({ done }) => done),
  ];

  using cutOff = startWriteCutOff(context);
  const visitor = new ObjectSyncer(context, policy, cutOff.signal);
  let corrected = 0;
  for (const chunk of chunksWithinDeadline(context, groups)) {
    // Behind a slow webhook even dry runs take long, and some time has to be left for the writes.
    const examined = await mapByRank(
      chunk,
      async (slot) => ({ ...slot, slot, decision: await visitor.decide(slot.item, slot.previous) }),
      withinShareOfTime(context, 0.5),
    );
    await remember(
      examined.flatMap(({ identifier, decision: { claimed, finished } }) =>
        claimed ? { ...identifier, ...(finished && { finished }) } : [],
      ),
    );
    await mapByRank(examined, async ({ slot, decision }) => {
      const finding = await visitor.carryOut(slot.item, slot.previous, decision);
      if (finding.error instanceof WriteCutOffError) {
        // The next invocation begins with it. If this one did already, it has had all the time that there is.
        if (slot !== due[0] || history.resumeAt === undefined) return;
        finding.error = new ApiError(TOO_SLOW, { status: 504, reason: 'Timeout' });
      }
      slot.entry = statusEntryOf(finding, slot.entry, policy, { generation: history.generation, now: context.now() });
      if (finding.error !== undefined && slot.item.error === undefined) slot.entry.refusedManifest = slot.item.hash;
      slot.done = true;
      if (finding.corrected) corrected++;
    });
    if (cutOff.signal.aborted || examined.length < chunk.length) break;
  }
  const next = slots.findIndex(({ done }) => !done);
  return { entries: slots.flatMap(({ entry }) => entry ?? []), resumeAt: next < 0 ? undefined : next, corrected };
}

// Carries out what was decided for one object.
import { type ApiError, isStatus, PermanentError } from '../../api/errors.ts';
import { isOwnedBy, MANAGED_LABEL, OWNER_ANNOTATION, ownerOf } from '../../api/key.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import { type ApplyContext, guestManagerOf, type Policy } from '../context.ts';
import { additionsTo, type DesiredAndLive } from '../diff/compare.ts';
import { filledAtCreation } from '../diff/placeholders.ts';
import { HASH_ANNOTATION, RECREATE, RELEASED, SPARED } from '../manifests/annotations.ts';
import { describeIdentifier, isBuiltIn } from '../manifests/identity.ts';
import { pointerOf, valueAt, withValue } from '../paths.ts';
import { differencesOf, undoingOf } from '../status/differences.ts';
import type { Finding } from '../status/entry.ts';
import { type PreviousState, revisionOf } from './applied-state.ts';
import { oneMore, UNKNOWN_MANAGER } from './conflict-backoff.ts';
import { type Decision, GOING, type WriteInputs } from './examine.ts';
import { TTL } from './job.ts';
import { pendingChangeError } from './pending.ts';
import { createObject, wasReplaced } from './write/fallback.ts';
import { takeFields } from './write/field-ownership.ts';
import { isFreeze, isImmutable, makeWayFor, whatCannotChange } from './write/immutable.ts';
import { undoOnly, update } from './write/update.ts';

export async function act(
  site: ApplyContext,
  policy: Policy,
  decision: Decision,
  memory: PreviousState,
): Promise<Finding> {
  const { step, finding, means } = decision;
  const { identifier } = finding;
  if (step === 'leave' || !means) return finding;
  const { kind, hash, fresh, pair, comparison, culprit = UNKNOWN_MANAGER } = means;
  if (step === 'join') {
    const metadata = { ...fresh.metadata, resourceVersion: pair?.live.metadata.resourceVersion };
    await site.target.asAccount.apply(kind, { metadata }, { fieldManager: guestManagerOf(site) });
    return finding;
  }
  const live = pair ? await writeOver(site, policy, decision, pair, means, memory) : await create(site, kind, fresh);
  const former = pair && !isOwnedBy(pair.live.metadata, site.owner) && ownerOf(pair.live.metadata);
  if (step === 'takeOver' || former) {
    const message = `${describeIdentifier(identifier)} was taken over${former ? ` from ${former.name}` : ''}.`;
    site.event({ reason: 'TookOver', message });
  }
  if (step === 'mark') return finding;

  const result: Finding = { identifier, health: await site.judge(live), revision: revisionOf(hash, live) };
  if (live.metadata.deletionTimestamp && !decision.finished) return { ...result, hold: GOING };

  let undone: string | undefined;
  if (!pair && memory.rollout?.revision.startsWith(hash) && !memory.finished)
    undone = 'had been deleted, and was created again';
  if (comparison && live.metadata.resourceVersion !== pair?.live.metadata.resourceVersion)
    undone = `was changed by ${culprit}, and was put right: ${undoingOf(differencesOf(identifier, comparison.changes))}`;
  if (undone)
    site.event({ type: 'Warning', reason: 'DriftCorrected', message: `${describeIdentifier(identifier)} ${undone}.` });

  const full = pair && policy.applyStrategy.comparisonOption === 'FullComparison';
  const additions = full ? await additionsTo(site, means.pairWith(live), true) : [];
  const tolerated = comparison?.tolerated ?? [];
  return {
    ...result,
    corrected: Boolean(undone),
    corrections: undone ? oneMore(memory.corrections, culprit, site.now()) : memory.corrections,
    drift: { differences: differencesOf(identifier, [...additions, ...tolerated]), tolerated: tolerated.length > 0 },
  };
}

/** What a webhook has put in a placeholder counts as ours, so it is noted now, or the next change would wipe it. */
async function create(site: ApplyContext, kind: Kind, fresh: Draft): Promise<Live> {
  const created = await createObject(site, kind, fresh);
  const filled = filledAtCreation(fresh, created);
  if (filled.length === 0) return created;
  const annotations = { [SPARED]: JSON.stringify(filled.map(pointerOf)) };
  return site.target.asAccount.patch(kind, created.metadata, { metadata: { uid: created.metadata.uid, annotations } });
}

async function writeOver(
  site: ApplyContext,
  { applyStrategy, propagationPolicy }: Policy,
  { step, finished }: Decision,
  examined: DesiredAndLive,
  means: WriteInputs,
  memory: PreviousState,
): Promise<Live> {
  if (step === 'mark') return mark(site, examined, Boolean(finished));
  if (step === 'correct') return correct(site, examined, means);
  const { kind, fresh, pairWith } = means;
  const inherit = applyStrategy.whenToTakeOver === 'Always';
  const pair = step === 'takeOver' ? pairWith(await takeFields(site, kind, examined.live, inherit)) : examined;
  const isPending = Boolean(memory.isPending) && step === 'update';
  try {
    return await update(site, pair, { changed: true, isPending });
  } catch (error) {
    if (wasReplaced(error) || !isImmutable(error, pair)) throw error;
    if (isPending && fresh.metadata.annotations?.[RECREATE]) throw pendingChangeError(error);
    if (await isFreeze(site, pair, error)) throw error;
    return (await makeWayFor(site, pair, fresh, propagationPolicy, error)) ?? create(site, kind, fresh);
  }
}

/** A patch, since an apply would also undo what admission did to the object, or what is left as drift. */
function mark({ target }: ApplyContext, { kind, draft, live }: DesiredAndLive, isFinishedJob: boolean): Promise<Live> {
  const { labels = {}, annotations = {} } = draft.metadata;
  const metadata = {
    resourceVersion: live.metadata.resourceVersion,
    labels: { [MANAGED_LABEL]: labels[MANAGED_LABEL] },
    annotations: {
      [OWNER_ANNOTATION]: annotations[OWNER_ANNOTATION],
      [HASH_ANNOTATION]: annotations[HASH_ANNOTATION],
      [SPARED]: live.metadata.annotations?.[SPARED] ?? annotations[SPARED],
      [RELEASED]: null,
    },
  };
  const patch = withValue({ metadata }, TTL, isFinishedJob ? valueAt(draft, TTL) : undefined);
  return target.asAccount.patch(kind, live.metadata, patch);
}

/** The manifest has not changed, so the object is never created again, however it is annotated. */
async function correct(site: ApplyContext, pair: DesiredAndLive, { comparison, culprit }: WriteInputs): Promise<Live> {
  try {
    const isPartial = comparison?.admitted || comparison?.tolerated;
    return await (isPartial ? undoOnly(site, pair, comparison.changes) : update(site, pair, { changed: false }));
  } catch (error) {
    if (wasReplaced(error)) throw error;
    if (isImmutable(error, pair)) {
      throw new PermanentError(
        'ImmutableField',
        `it was changed by ${culprit}, and ${whatCannotChange(error)} back. Bring the manifest in line with it, ` +
          'or list the path under spec.ignore.',
      );
    }
    // The server accepted this very manifest before, so the fault is not in it.
    const refusal = error as ApiError;
    if (!isStatus(refusal, 422) || refusal.reason === 'AdmissionDenied' || !isBuiltIn(pair.identifier)) throw error;
    throw new PermanentError(
      'DriftNotCorrected',
      `it was changed by ${culprit}, and the server refuses to change it back. Undo that edit, or bring the manifest in line with it. ${refusal.message}`,
    );
  }
}

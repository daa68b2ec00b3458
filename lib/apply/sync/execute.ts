// Carries out what was decided for one object.
import { type ApiError, isStatus, PermanentError } from '../../api/errors.ts';
import { isOwnedBy, MANAGED_LABEL, OWNER_ANNOTATION, ownerOf } from '../../api/key.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import { type ApplyContext, type ApplyPolicy, sharedNamespaceManagerOf } from '../context.ts';
import { additionsTo, type DesiredAndLive } from '../diff/compare.ts';
import { filledAtCreation } from '../diff/placeholders.ts';
import { HASH_ANNOTATION, RECREATE, RELEASED_ANNOTATION, SPARED_ANNOTATION } from '../manifests/annotations.ts';
import { describeIdentifier, isBuiltIn } from '../manifests/identity.ts';
import { pointerOf, valueAt, withValue } from '../paths.ts';
import { describeCorrections, differencesOf } from '../status/differences.ts';
import type { ObjectResult } from '../status/entry.ts';
import { type PreviousState, revisionOf } from './applied-state.ts';
import { countCorrection, UNKNOWN_MANAGER } from './conflict-backoff.ts';
import { type Decision, GOING, type WriteInputs } from './examine.ts';
import { TTL_PATH } from './job.ts';
import { pendingChangeError } from './pending.ts';
import { createObject, isConflict } from './write/fallback.ts';
import { takeOverFields } from './write/field-ownership.ts';
import {
  deleteForRecreation,
  describeImmutableFields,
  detectChangeFreeze,
  isImmutableError,
} from './write/immutable.ts';
import { revertChanges, update } from './write/update.ts';

export async function executeDecision(
  context: ApplyContext,
  policy: ApplyPolicy,
  decision: Decision,
  previous: PreviousState,
): Promise<ObjectResult> {
  const { step, finding, means } = decision;
  const { identifier } = finding;
  if (step === 'leave' || !means) return finding;
  const { kind, hash, fresh, pair, comparison, culprit = UNKNOWN_MANAGER } = means;
  if (step === 'join') {
    const metadata = { ...fresh.metadata, resourceVersion: pair?.live.metadata.resourceVersion };
    await context.target.asAccount.apply(kind, { metadata }, { fieldManager: sharedNamespaceManagerOf(context) });
    return finding;
  }
  const live = pair
    ? await writeOver(context, policy, decision, pair, means, previous)
    : await create(context, kind, fresh);
  const former = pair && !isOwnedBy(pair.live.metadata, context.owner) && ownerOf(pair.live.metadata);
  if (step === 'takeOver' || former) {
    const message = `${describeIdentifier(identifier)} was taken over${former ? ` from ${former.name}` : ''}.`;
    context.event({ reason: 'TookOver', message });
  }
  if (step === 'mark') return finding;

  const result: ObjectResult = { identifier, health: await context.judge(live), revision: revisionOf(hash, live) };
  if (live.metadata.deletionTimestamp && !decision.finished) return { ...result, hold: GOING };

  let undone: string | undefined;
  if (!pair && previous.rollout?.revision.startsWith(hash) && !previous.finished)
    undone = 'had been deleted, and was created again';
  if (comparison && live.metadata.resourceVersion !== pair?.live.metadata.resourceVersion)
    undone = `was changed by ${culprit}, and was put right: ${describeCorrections(differencesOf(identifier, comparison.changes))}`;
  if (undone)
    context.event({
      type: 'Warning',
      reason: 'DriftCorrected',
      message: `${describeIdentifier(identifier)} ${undone}.`,
    });

  const full = pair && policy.applyStrategy.comparisonOption === 'FullComparison';
  const additions = full ? await additionsTo(context, means.pairWith(live), true) : [];
  const tolerated = comparison?.tolerated ?? [];
  return {
    ...result,
    corrected: Boolean(undone),
    corrections: undone ? countCorrection(previous.corrections, culprit, context.now()) : previous.corrections,
    drift: { differences: differencesOf(identifier, [...additions, ...tolerated]), tolerated: tolerated.length > 0 },
  };
}

/** What a webhook has put in a placeholder counts as ours, so it is noted now, or the next change would wipe it. */
async function create(context: ApplyContext, kind: Kind, fresh: Draft): Promise<Live> {
  const created = await createObject(context, kind, fresh);
  const filled = filledAtCreation(fresh, created);
  if (filled.length === 0) return created;
  const annotations = { [SPARED_ANNOTATION]: JSON.stringify(filled.map(pointerOf)) };
  return context.target.asAccount.patch(kind, created.metadata, {
    metadata: { uid: created.metadata.uid, annotations },
  });
}

async function writeOver(
  context: ApplyContext,
  { applyStrategy, propagationPolicy }: ApplyPolicy,
  { step, finished }: Decision,
  examined: DesiredAndLive,
  means: WriteInputs,
  previous: PreviousState,
): Promise<Live> {
  if (step === 'mark') return mark(context, examined, Boolean(finished));
  if (step === 'correct') return correct(context, examined, means);
  const { kind, fresh, pairWith } = means;
  const inherit = applyStrategy.whenToTakeOver === 'Always';
  const pair = step === 'takeOver' ? pairWith(await takeOverFields(context, kind, examined.live, inherit)) : examined;
  const isPending = Boolean(previous.isPending) && step === 'update';
  try {
    return await update(context, pair, { changed: true, isPending });
  } catch (error) {
    if (isConflict(error) || !isImmutableError(error, pair)) throw error;
    if (isPending && fresh.metadata.annotations?.[RECREATE]) throw pendingChangeError(error);
    if (await detectChangeFreeze(context, pair, error)) throw error;
    return (await deleteForRecreation(context, pair, fresh, propagationPolicy, error)) ?? create(context, kind, fresh);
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
      [SPARED_ANNOTATION]: live.metadata.annotations?.[SPARED_ANNOTATION] ?? annotations[SPARED_ANNOTATION],
      [RELEASED_ANNOTATION]: null,
    },
  };
  const patch = withValue({ metadata }, TTL_PATH, isFinishedJob ? valueAt(draft, TTL_PATH) : undefined);
  return target.asAccount.patch(kind, live.metadata, patch);
}

/** The manifest has not changed, so the object is never created again, however it is annotated. */
async function correct(
  context: ApplyContext,
  pair: DesiredAndLive,
  { comparison, culprit }: WriteInputs,
): Promise<Live> {
  try {
    const isPartial = comparison?.admitted || comparison?.tolerated;
    return await (isPartial
      ? revertChanges(context, pair, comparison.changes)
      : update(context, pair, { changed: false }));
  } catch (error) {
    if (isConflict(error)) throw error;
    if (isImmutableError(error, pair)) {
      throw new PermanentError(
        'ImmutableField',
        `it was changed by ${culprit}, and ${describeImmutableFields(error)} back. Bring the manifest in line with it, ` +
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

// Carries out what was decided for one object, and records Events about it.
import { type ApiError, isStatus } from '../../api/errors.ts';
import { isOwnedBy, MANAGED_LABEL, OWNER_ANNOTATION, ownerOf } from '../../api/key.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import { type ApplyContext, type ApplyPolicy, sharedNamespaceManagerOf } from '../context.ts';
import type { DesiredAndLive } from '../diff/compare.ts';
import { filledAtCreation } from '../diff/ignore.ts';
import { PermanentObjectError, pendingChangeError } from '../errors.ts';
import { HASH_ANNOTATION, RECREATE, RELEASED_ANNOTATION, SPARED_ANNOTATION } from '../manifests/annotations.ts';
import { describeIdentifier, isBuiltIn } from '../manifests/identity.ts';
import { pointerOf, valueAt, withValue } from '../paths.ts';
import { describeCorrections, differencesOf } from '../status/differences.ts';
import { type ObjectResult, UNKNOWN_MANAGER } from '../status/entry.ts';
import { type PreviousState, revisionOf } from './applied-state.ts';
import { countCorrection } from './conflict-backoff.ts';
import { type Decision, TERMINATING_SKIP, type WriteInputs } from './decide.ts';
import { findAdditions } from './examine.ts';
import { TTL_PATH } from './job.ts';
import { createObject, isConflict } from './write/fallback.ts';
import { takeOverFields } from './write/field-ownership.ts';
import {
  deleteForRecreation,
  describeImmutableFields,
  detectChangeFreeze,
  isImmutableError,
} from './write/immutable.ts';
import { revertChanges, update } from './write/update.ts';

/** Throws if a write fails. After a conflict, the object has to be examined again. */
export async function executeDecision(
  context: ApplyContext,
  policy: ApplyPolicy,
  decision: Decision,
  previous: PreviousState,
): Promise<ObjectResult> {
  const { action, inputs } = decision;
  const { identifier } = decision.result;
  if (action === 'none' || !inputs) return decision.result;
  const { kind, hash, fresh, pair, comparison, changedBy = UNKNOWN_MANAGER } = inputs;
  if (action === 'share') {
    const metadata = { ...fresh.metadata, resourceVersion: pair?.live.metadata.resourceVersion };
    await context.target.asAccount.apply(kind, { metadata }, { fieldManager: sharedNamespaceManagerOf(context) });
    return decision.result;
  }

  const live = pair
    ? await writeExisting(context, policy, decision, pair, inputs, previous)
    : await create(context, kind, fresh);
  const formerOwner = pair && !isOwnedBy(pair.live.metadata, context.owner) && ownerOf(pair.live.metadata);
  if (action === 'takeOver' || formerOwner) {
    const from = formerOwner ? ` from ${formerOwner.name}` : '';
    context.event({ reason: 'TookOver', message: `${describeIdentifier(identifier)} was taken over${from}.` });
  }
  if (action === 'annotate') return decision.result;

  const result: ObjectResult = { identifier, health: await context.judge(live), revision: revisionOf(hash, live) };
  if (live.metadata.deletionTimestamp && !decision.finished) return { ...result, skipped: TERMINATING_SKIP };

  // Creating an object counts as a correction if this same manifest had been applied before. A
  // `correct` counts only if its write changed the object.
  let correction: string | undefined;
  if (!pair && previous.rollout?.revision.startsWith(hash) && !previous.finished)
    correction = 'had been deleted, and was created again';
  if (comparison && live.metadata.resourceVersion !== pair?.live.metadata.resourceVersion) {
    const undone = describeCorrections(differencesOf(identifier, comparison.changes));
    correction = `was changed by ${changedBy}, and was corrected: ${undone}`;
  }
  if (correction) {
    const message = `${describeIdentifier(identifier)} ${correction}.`;
    context.event({ type: 'Warning', reason: 'DriftCorrected', message });
  }

  const full = pair && policy.applyStrategy.comparisonOption === 'FullComparison';
  const additions = full ? await findAdditions(context, inputs.pairWith(live), { mayDryRun: true }) : [];
  const tolerated = comparison?.tolerated ?? [];
  return {
    ...result,
    corrected: Boolean(correction),
    corrections: correction ? countCorrection(previous.corrections, changedBy, context.now()) : previous.corrections,
    drift: { differences: differencesOf(identifier, [...additions, ...tolerated]), tolerated: tolerated.length > 0 },
  };
}

/**
 * Creates the object, and records which placeholders an admission webhook has filled in.
 * `managedFields` attributes those values to us, so without the record the manifest's next change
 * would blank them again.
 */
async function create(context: ApplyContext, kind: Kind, fresh: Draft): Promise<Live> {
  const created = await createObject(context, kind, fresh);
  const filled = filledAtCreation(fresh, created);
  if (filled.length === 0) return created;
  const annotations = { [SPARED_ANNOTATION]: JSON.stringify(filled.map(pointerOf)) };
  const patch = { metadata: { uid: created.metadata.uid, annotations } };
  return context.target.asAccount.patch(kind, created.metadata, patch);
}

/**
 * A changed manifest that touches an immutable field has the object deleted and created again, if
 * it allows that. While the old object is still terminating, that one is returned.
 */
async function writeExisting(
  context: ApplyContext,
  { applyStrategy, propagationPolicy }: ApplyPolicy,
  { action, finished }: Decision,
  examined: DesiredAndLive,
  inputs: WriteInputs,
  previous: PreviousState,
): Promise<Live> {
  if (action === 'annotate') return annotate(context, examined, Boolean(finished));
  if (action === 'correct') return correct(context, examined, inputs);
  const { kind, fresh, pairWith } = inputs;
  const inherit = applyStrategy.whenToTakeOver === 'Always';
  const pair = action === 'takeOver' ? pairWith(await takeOverFields(context, kind, examined.live, inherit)) : examined;
  const isPending = Boolean(previous.isPending) && action === 'update';
  try {
    return await update(context, pair, { changed: true, isPending });
  } catch (error) {
    if (isConflict(error) || !isImmutableError(error, pair)) throw error;
    if (isPending && fresh.metadata.annotations?.[RECREATE]) throw pendingChangeError(error);
    if (await detectChangeFreeze(context, pair, error)) throw error;
    const terminating = await deleteForRecreation(context, pair, fresh, propagationPolicy, error);
    return terminating ?? create(context, kind, fresh);
  }
}

/**
 * This is a patch, because an apply would also undo what admission webhooks did, and drift that is
 * meant to stay.
 */
function annotate(
  { target }: ApplyContext,
  { kind, draft, live }: DesiredAndLive,
  isFinishedJob: boolean,
): Promise<Live> {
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

/**
 * Undoes drift. The manifest has not changed, so the object is never recreated, even if its
 * annotation allows that.
 */
async function correct(
  context: ApplyContext,
  pair: DesiredAndLive,
  { comparison, changedBy }: WriteInputs,
): Promise<Live> {
  try {
    const mustLeaveSome = comparison?.byAdmission || comparison?.tolerated;
    if (mustLeaveSome) return await revertChanges(context, pair, comparison.changes);
    return await update(context, pair, { changed: false });
  } catch (error) {
    if (isConflict(error)) throw error;
    if (isImmutableError(error, pair)) {
      throw new PermanentObjectError(
        'ImmutableField',
        `it was changed by ${changedBy}, and ${describeImmutableFields(error)} back. ` +
          'Bring the manifest in line with it, or list the path under spec.ignore.',
      );
    }
    // The server has accepted this same manifest before. If it now calls the result invalid, the
    // edit is to blame, and the error must not say that the manifest is.
    const refusal = error as ApiError;
    if (!isStatus(refusal, 422) || refusal.reason === 'AdmissionDenied' || !isBuiltIn(pair.identifier)) throw error;
    throw new PermanentObjectError(
      'DriftNotCorrected',
      `it was changed by ${changedBy}, and the server refuses to change it back. ` +
        `Undo that edit, or bring the manifest in line with it. ${refusal.message}`,
    );
  }
}

// A ResourceBinding rolls a template out to many clusters, by keeping one Work in the hub for each.
// `rollout.ts` takes every reconcile through the same sequence:
// - `survey.ts` reads the state. `choose.ts` picks the clusters, `works.ts` lists their Works, `slim.ts`
//   keeps of each what is needed, and `obstacles.ts` looks for what must stop the rollout as a whole.
// - `placement.ts` works out each cluster's spec, and where it is in the rollout. `last-ready.ts` adds
//   the content, as `content.ts` defines it, at which it has been ready before.
// - `revisions/` records that content as a numbered revision.
// - `decide.ts` decides which clusters change now, from `steps.ts` and the gates of `stages/`.
// - `advance.ts` writes their Works.
// - `roll-up.ts` builds the status, `summary.ts` the conditions and the message, `events.ts` the Events,
//   and `outcome.ts` puts them together.
import { type Context, defineReconciler, type Kube, type Outcome } from '../../api/index.ts';
import { listWorksToRemove, readOwnCrdRule } from '../owned-work/owned-work.ts';
import { Work } from '../work/resource.ts';
import { advanceRollout } from './advance.ts';
import { outcomeOf, withWriteProblems } from './outcome.ts';
import { placementsOf, seenReadyIn } from './placement.ts';
import { type BindingObject, type BindingStatus, ResourceBinding } from './resource.ts';
import { deleteHistory } from './revisions/history.ts';
import { Revision } from './revisions/resource.ts';
import { rollOut } from './rollout.ts';
import { Approval, BINDING_ANNOTATION } from './stages/approval.ts';
import { nextStep } from './steps.ts';
import { summarizeRollout } from './summary.ts';
import { setAsideHeld } from './survey.ts';
import { listWorks, selectorOfBinding } from './works.ts';

export default defineReconciler(ResourceBinding, {
  owns: [Work],
  records: [Revision, Approval],
  watches: [{ kind: Approval, annotation: BINDING_ANNOTATION }],
  rules: [
    readOwnCrdRule(ResourceBinding),
    { apiGroups: ['outrigger.dev'], resources: ['bundles'], verbs: ['list'] },
    { apiGroups: ['outrigger.dev'], resources: [Revision.plural], verbs: ['get', 'list', 'create', 'patch', 'delete'] },
  ],
  exactIntegers: true,
  reconcile: rollOut,
  finalize,
});

async function finalize(binding: BindingObject, context: Context): Promise<Outcome<BindingStatus>> {
  const { template, rollout } = binding.spec;
  const all = await listWorksToRemove(binding, ResourceBinding, context, () => listWorks(binding, context.kube));
  // With `Keep`, removing a Work leaves its cluster as it is, which is all that a hold asks.
  const { works, held } =
    template.deletionPolicy === 'Keep' ? { works: all, held: [] } : setAsideHeld(binding, [], all);
  const policy = { template, maxUnavailable: rollout.maxUnavailable, mayChange: false, mayRemove: true };
  const seenReady = seenReadyIn(binding.status);
  const before = placementsOf([], works, seenReady);
  const written = await advanceRollout(binding, before, nextStep(before, policy), undefined, context);
  const after = withWriteProblems(placementsOf([], written.works, seenReady), written.problems);
  const summary = summarizeRollout(after, policy, held);
  const outcome = outcomeOf(
    { placements: [...after, ...held], summary, template, unwritten: written.problems },
    context,
  );

  if (outcome.type === 'ready' && held.length > 0) {
    const message = `${outcome.message} Take them out of spec.hold, or set spec.template.deletionPolicy to Keep.`;
    return { ...outcome, type: 'waiting', reason: 'Held', message };
  }
  if (outcome.type === 'ready' && !(await leavesWorks(binding, context.kube)))
    await deleteHistory(context.kube, binding.metadata);
  // A Work that cannot be deleted is retried and dead-lettered itself. The binding only waits for
  // it, since a second dead letter would say nothing new.
  return outcome.type === 'failedForGood' ? { ...outcome, type: 'waiting' } : outcome;
}

/** Works that are orphaned keep their history, for the binding that adopts them. */
async function leavesWorks({ metadata }: BindingObject, kube: Kube): Promise<boolean> {
  if (!(await kube.discoverAnyVersion('outrigger.dev', Work.kind))) return false;
  return (await (kube as Required<Kube>).listMetadata(Work, selectorOfBinding(metadata))).length > 0;
}

// Works out what one Work would do with a spec. It follows `converge.ts` and `finalize.ts`, in the name
// of the real Work, from that Work's inventory and its record of hooks.
import { type Context, messageOf, Namespace, PermanentError } from '../../../api/index.ts';
import {
  type ApplyContext,
  BYTE_LIMIT,
  chooseRun,
  type Identifier,
  identityOf,
  isHookObject,
  newRun,
  type PlannedObject,
  planObjects,
  sizeOf,
  throwIfPassMustEnd,
} from '../../../apply/index.ts';
import { previewApply, previewOf } from '../../../apply/preview/apply.ts';
import { previewHooks } from '../../../apply/preview/hooks.ts';
import { inRemovalOrder, RemovalPreview } from '../../../apply/preview/prune.ts';
import type { HookPreview, ObjectPreview } from '../../../apply/preview/schema.ts';
import { mapByRank } from '../../../apply/scheduling.ts';
import { tasksFor } from '../../../apply/sync/apply.ts';
import { checkRoomFor, isEmptyContent, readContent, refuseBrokenHooks, withSecretValues } from '../content.ts';
import { WorkLedger } from '../ledger.ts';
import { Work, type WorkObject, type WorkStatus } from '../resource.ts';
import { readSecretCopies } from '../secrets.ts';
import { siblingWorksOf } from '../siblings.ts';
import { createApplyContext, lacksTargetNamespace, verifyClusterUid } from '../target.ts';
import type { PlanRequest, PlanResult } from './schema.ts';

/** How long one invocation works on a plan, before it gives way to other Works. */
const TIME_SLICE_MS = 10_000;

export async function previewWork(
  question: WorkObject,
  request: PlanRequest,
  questionContext: Context<WorkStatus>,
): Promise<PlanResult> {
  const { work, context } = await standInFor(question, request, questionContext);
  const { spec } = work;
  const isRemoval = request.question === 'Remove';
  const applyContext = createApplyContext(work, context);
  const ledger = new WorkLedger(work, context, await verifyClusterUid(work, applyContext));
  const content = await readContent(spec, context);
  const planned = await planObjects(applyContext, [
    ...(await withSecretValues(content.manifests, spec, context)),
    ...(isRemoval ? [] : await readSecretCopies(spec, applyContext, context)),
  ]);
  if (!isRemoval) {
    refuseBrokenHooks(content);
    checkRoomFor(work, content);
    if (isEmptyContent(content) && !spec.allowEmpty && (ledger.inventory.length > 0 || planned.length === 0))
      throw new PermanentError(
        'NoManifests',
        'It has no manifests, so nothing would be pruned. To prune all, set allowEmpty.',
      );
  }
  const wanted = isRemoval ? [] : planned;
  const objects = wanted.filter((object) => !isHookObject(object));

  const earlier = question.status?.plan;
  const previews = earlier?.objects ?? (isRemoval ? [] : await previewTargetNamespace(work, planned, applyContext));
  const hooks = earlier?.hooks ?? (await listHooks({ work, ledger, applyContext, planned, isRemoval }, content.hash));
  const startedAt = performance.now();
  const sliceMs = Math.min(TIME_SLICE_MS, context.remainingMs() / 2);
  const hasTime = (): boolean => performance.now() - startedAt < sliceMs;

  let next = earlier?.next ?? 0;
  const { entries, inventory, generation } = ledger;
  const tasks = tasksFor(objects, { generation, entries, inventory, resumeAt: undefined }, context.now());
  const forthcoming = { objects, earlier: previews, hasDependencies: Boolean(spec.dependsOn?.length) };
  const previewTask = async ({ object, previous }: (typeof tasks)[number]): Promise<void> => {
    const preview = await previewApply(applyContext, spec, object, previous, forthcoming);
    if (preview) previews.push(preview);
  };
  for (const wave of Map.groupBy(tasks.slice(next), ({ object }) => object.wave).values())
    next += (await mapByRank(wave, previewTask, hasTime)).length;

  const identities = new Set(wanted.map(({ identifier }) => identityOf(identifier)));
  const dropped = inventory.filter((entry) => !identities.has(identityOf(entry)));
  const removals = inRemovalOrder(dropped);
  const remover = new RemovalPreview(
    applyContext,
    {
      propagationPolicy: spec.propagationPolicy,
      siblings: siblingWorksOf(work, context),
      wanted: objects.map(({ identifier }) => identifier),
      ...(isRemoval && { keepAll: spec.deletionPolicy === 'Keep', manifests: content.manifests, isLastChance: true }),
    },
    [...dropped.filter(({ kept }) => kept), ...previews.filter(({ action }) => action === 'keep')],
  );
  for (const entry of next < tasks.length ? [] : removals.slice(next - tasks.length)) {
    // Roles and their bindings are judged together, and there are few of them.
    if (!hasTime() && entry.group !== 'rbac.authorization.k8s.io') break;
    const preview = await remover.of(entry);
    if (preview) previews.push(preview);
    next++;
  }

  const done = next >= tasks.length + removals.length;
  const room = BYTE_LIMIT - WorkLedger.specBytesOf(question) - sizeOf(hooks);
  const order = [...objects.map(({ identifier }) => identifier), ...removals];
  return { done, next, hooks, objects: fitted(inOrderOf(order, previews), room) };
}

/** The real Work as it would be with the question's spec, and a context in which that Work is the one reconciled. */
async function standInFor(
  question: WorkObject,
  { work: name = question.metadata.name }: PlanRequest,
  context: Context<WorkStatus>,
): Promise<{ work: WorkObject; context: Context<WorkStatus> }> {
  const { plan, ...asked } = question.spec;
  const key = { ...context.key, name };
  const live = await context.kube.get(Work, key);
  if (live && (live.spec.cluster ?? key.cluster) !== (asked.cluster ?? key.cluster))
    throw new PermanentError(
      'ClusterChanged',
      `The Work ${name} is for another cluster, and cannot change it. Use another name.`,
    );
  const work: WorkObject = {
    ...question,
    metadata: { ...question.metadata, name, annotations: live?.metadata.annotations },
    spec: { ...asked, suspend: false, applyStrategy: { ...asked.applyStrategy, type: 'Apply' } },
    status: live?.status,
  };
  return { work, context: { ...context, key, event: () => {} } };
}

async function previewTargetNamespace(
  { spec }: WorkObject,
  planned: readonly PlannedObject[],
  context: ApplyContext,
): Promise<ObjectPreview[]> {
  if (!(await lacksTargetNamespace(spec, planned, context))) return [];
  const identifier = { group: '', version: 'v1', kind: 'Namespace', namespace: '', name: context.namespace };
  const refusal = await context.target.asAccount
    .create(Namespace, { metadata: { name: identifier.name } }, { dryRun: true })
    .then(
      () => undefined,
      (error: unknown) => {
        throwIfPassMustEnd(context, error);
        return messageOf(error);
      },
    );
  return [previewOf(identifier, refusal ? { action: 'fail', note: refusal } : { action: 'create' })];
}

interface HookInputs {
  work: WorkObject;
  ledger: WorkLedger;
  applyContext: ApplyContext;
  planned: readonly PlannedObject[];
  isRemoval: boolean;
}

async function listHooks(
  { work: { spec }, ledger, applyContext, planned, isRemoval }: HookInputs,
  content: string,
): Promise<HookPreview[]> {
  const hooks = planned.filter(isHookObject);
  const { generation, inventory, entries, run: earlier } = ledger;
  if (isRemoval) {
    const deletes = spec.deletionPolicy === 'Delete' && inventory.length > 0;
    return deletes ? previewHooks(hooks, newRun(earlier, content, 'delete')) : [];
  }
  if (hooks.length === 0) return [];
  const objects = planned.filter((object) => !isHookObject(object));
  const inputs = { content, hooks, objects, earlier, generation, inventory, entries };
  return previewHooks(hooks, await chooseRun(applyContext, spec, inputs));
}

/** Objects are previewed side by side, so their results arrive in any order. */
function inOrderOf(order: readonly Identifier[], previews: readonly ObjectPreview[]): ObjectPreview[] {
  const places = new Map(order.map((identifier, index) => [identityOf(identifier), index]));
  return previews.toSorted((a, b) => (places.get(identityOf(a)) ?? -1) - (places.get(identityOf(b)) ?? -1));
}

/** Lists fewer differences, and shorter notes, until all objects fit. No object is ever left out. */
function fitted(previews: readonly ObjectPreview[], room: number): ObjectPreview[] {
  for (const limit of [Infinity, 10, 2, 0]) {
    const cut = previews.map(({ differences, note, ...rest }) => ({
      ...rest,
      differences: differences?.slice(0, limit),
      note: limit > 0 ? note : undefined,
    }));
    if (sizeOf(cut) <= room) return cut;
  }
  throw new PermanentError(
    'TooLarge',
    `The plan of ${previews.length} objects is too large for the hub. Split the manifests.`,
  );
}

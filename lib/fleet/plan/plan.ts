// What applying a binding or a Work would do, cluster by cluster. Only the functions know the clusters
// and can reach them, so every answer comes through `questions.ts`. Which cluster would get which spec
// is worked out here, by the binding reconciler's own code.

import pMap from 'p-map';
import { ConfigError } from '../../api/errors.ts';
import type { Kube } from '../../api/kube.ts';
import { toJson } from '../../api/values/json.ts';
import { compareText } from '../../api/values/text.ts';
import { isReadOnly } from '../../apply/index.ts';
import type { HookPreview, ObjectPreview } from '../../apply/preview/schema.ts';
import type { LiveWork } from '../../reconcilers/owned-work/status.ts';
import { chooseClusters } from '../../reconcilers/resource-binding/choose.ts';
import { findUnknownName } from '../../reconcilers/resource-binding/obstacles.ts';
import { desiredWorkFor, emptyTemplateProblem } from '../../reconcilers/resource-binding/placement.ts';
import type { BindingSpec } from '../../reconcilers/resource-binding/resource.ts';
import { createSlimmer } from '../../reconcilers/resource-binding/slim.ts';
import { assignStages } from '../../reconcilers/resource-binding/stages/assign.ts';
import { keepsObjects } from '../../reconcilers/resource-binding/steps.ts';
import { isNamedFor, selectorOfBinding, workFor } from '../../reconcilers/resource-binding/works.ts';
import type { PlanRequest, PlanResult } from '../../reconcilers/work/plan/schema.ts';
import { Work, type WorkSpec } from '../../reconcilers/work/resource.ts';
import { askPlan, type PlanSession } from './questions.ts';

/** Few enough that the functions have room for real changes meanwhile. */
const CLUSTERS_AT_ONCE = 8;

/** One entry of `plan --json`: the clusters that have the same plan. */
export interface PlanGroup {
  clusters: string[];
  objects: ObjectPreview[];
  hooks: HookPreview[];
  /** Set if the binding would no longer choose them. */
  removed?: true | undefined;
  /** Why nothing would be written to them, so that they were not asked. */
  skipped?: string | undefined;
  /** Why they could not be asked, so that nothing is known of them. */
  error?: string | undefined;
}

type ClusterPlan = Omit<PlanGroup, 'clusters'>;
type PlanTask = { cluster: string; run(): Promise<ClusterPlan> | ClusterPlan };

export type PlanSubject = { name: string } & (
  | { kind: 'Work'; spec: WorkSpec }
  | { kind: 'ResourceBinding'; spec: BindingSpec }
);

/** The groups are in the order of the rollout. Throws if there is nothing to plan. */
export async function planChange(
  session: PlanSession,
  subject: PlanSubject,
  onProgress: (done: number, total: number) => void = () => {},
): Promise<PlanGroup[]> {
  const withVariables = subject.kind === 'ResourceBinding' && subject.spec.substitute;
  const { fleet, error } = await askPlan(session, Work.spec.parse({}), { question: 'Clusters', withVariables });
  if (!fleet) throw new ConfigError(`The functions have not said which clusters there are. ${error}`);
  const tasks =
    subject.kind === 'Work'
      ? [{ cluster: subject.spec.cluster ?? fleet.home, run: () => planApply(session, subject.name, subject.spec) }]
      : await tasksOfBinding(session, subject.name, subject.spec, fleet);

  let done = 0;
  const run = async (task: PlanTask): Promise<{ cluster: string; plan: ClusterPlan }> => {
    const plan = await task.run();
    onProgress(++done, tasks.length);
    return { cluster: task.cluster, plan };
  };
  // Every task is seen to its end, so that none leaves its Work behind.
  const plans = await pMap(tasks, run, { concurrency: CLUSTERS_AT_ONCE, stopOnError: false }).catch(
    (errors: AggregateError) => {
      throw errors.errors[0];
    },
  );
  return [...Map.groupBy(plans, ({ plan }) => toJson(plan)).values()].map((same) => ({
    clusters: same.map(({ cluster }) => cluster),
    ...(same[0]?.plan as ClusterPlan),
  }));
}

/** As for `outrigger diff`, except that a plan which is incomplete or would fail never passes for a mere change. */
export function exitCodeOfPlan(groups: readonly PlanGroup[]): 0 | 1 | 2 {
  if (groups.some(({ error, objects }) => error !== undefined || objects.some(({ action }) => action === 'fail')))
    return 2;
  return groups.some(({ objects, hooks, removed }) => objects.length + hooks.length > 0 || removed) ? 1 : 0;
}

async function tasksOfBinding(
  session: PlanSession,
  name: string,
  spec: BindingSpec,
  fleet: NonNullable<PlanResult['fleet']>,
): Promise<PlanTask[]> {
  const { kube, namespace } = session;
  const { template, hold = [] } = spec;
  const scan = (kube as Required<Kube>).scan(Work, selectorOfBinding({ namespace, name }));
  const works = (await Array.fromAsync(scan, createSlimmer(template))).filter((work) => isNamedFor(name, work));
  const { chosen, problem } = chooseClusters(spec, fleet, fleet.home);
  const known = new Set([...fleet.clusters.map((each) => each.name), ...works.map((work) => work.spec.cluster ?? '')]);
  const obstacle = problem ?? findUnknownName(spec, known) ?? emptyTemplateProblem(template, works);
  if (obstacle) throw new ConfigError(`The binding would not roll out. ${obstacle.message}`);

  const order = assignStages(spec.rollout, chosen).flatMap(({ members }) => members);
  const applying = chosen
    .toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name))
    .map((cluster): PlanTask => {
      const { spec: wanted, problem } = desiredWorkFor(spec, cluster);
      const run = (): Promise<ClusterPlan> | ClusterPlan =>
        wanted
          ? planApply(session, workFor(name, cluster.name, wanted).name, wanted)
          : nothing({ error: problem.message });
      return { cluster: cluster.name, run };
    });
  const removing = works
    .map((work) => ({ cluster: work.spec.cluster ?? '', run: () => planRemoval(session, spec, work, fleet) }))
    .filter(({ cluster }) => !order.includes(cluster))
    .sort((a, b) => compareText(a.cluster, b.cluster));
  const held = (): ClusterPlan => nothing({ skipped: 'spec.hold lists it.' });
  return [...applying, ...removing].map((task) => (hold.includes(task.cluster) ? { ...task, run: held } : task));
}

function planApply(session: PlanSession, work: string, spec: WorkSpec): Promise<ClusterPlan> | ClusterPlan {
  if (isReadOnly(spec)) return nothing({ skipped: 'it is suspended, or only reports differences.' });
  return ask(session, spec, { question: 'Apply', work });
}

async function planRemoval(
  session: PlanSession,
  { template }: BindingSpec,
  { metadata, spec }: LiveWork,
  { clusters }: NonNullable<PlanResult['fleet']>,
): Promise<ClusterPlan> {
  if (keepsObjects(template) || keepsObjects(spec) || !clusters.some(({ name }) => name === spec.cluster))
    return nothing({ removed: true, skipped: 'its objects would stay, without an owner.' });
  if (template.suspend) return nothing({ skipped: 'it is removed only once suspend is lifted.' });
  return { ...(await ask(session, spec, { question: 'Remove', work: metadata.name })), removed: true };
}

async function ask(session: PlanSession, spec: WorkSpec, request: PlanRequest): Promise<ClusterPlan> {
  const { objects = [], hooks = [], error } = await askPlan(session, spec, request);
  return { objects, hooks, error };
}

function nothing(why: Partial<ClusterPlan>): ClusterPlan {
  return { objects: [], hooks: [], ...why };
}

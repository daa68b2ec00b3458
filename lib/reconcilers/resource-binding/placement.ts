// Where each cluster is in a rollout. This is not stored: every reconcile works it out from the
// Works.
import { compareText, type FleetCluster, PermanentError } from '../../api/index.ts';
import { PATCH_LIMIT } from '../../apply/index.ts';
import { hasSpec } from '../owned-work/owned-work.ts';
import { type LiveWork, workStateOf } from '../owned-work/status.ts';
import type { WorkSpec, WorkTemplate } from '../work/resource.ts';
import { substitute } from '../work/substitute.ts';
import { matchesCluster } from './cluster-match.ts';
import { hasBeenReady } from './last-ready.ts';
import type { BindingSpec, BindingStatus } from './resource.ts';

export type PlacementPhase =
  /** Ready at the present template. */
  | 'ready'
  /**
   * Has the present template and is not ready, or its Work is being deleted and will be created
   * again.
   */
  | 'updating'
  /** Lacks the present template, whether or not it is ready at an earlier one. */
  | 'outdated'
  /** The template cannot be filled in for it. */
  | 'blocked'
  /** Listed in `spec.hold`. It takes no part in the rollout. */
  | 'held'
  /** No longer chosen, and waits for its turn to be removed. */
  | 'awaitingRemoval'
  /** No longer chosen, and its Work is being deleted. */
  | 'removing';

export interface PlacementProblem {
  reason: string;
  message: string;
}

/** The spec that a chosen cluster's Work should have, or why it cannot be given one. */
export type DesiredWork = { cluster: string } & (
  | { spec: WorkSpec; problem?: never }
  | { spec?: never; problem: PlacementProblem }
);

/** One cluster of a binding, with the Work that it has and the spec that it should have. */
export interface Placement {
  cluster: string;
  phase: PlacementPhase;
  work?: LiveWork | undefined;
  /** Whether the Work is ready at its present spec, or has been seen to be. */
  wasReady: boolean;
  /** The wanted spec. A cluster that is blocked or no longer chosen has none. */
  spec?: WorkSpec | undefined;
  /** A problem that the binding found itself, such as a missing variable. No Work reports it. */
  problem?: PlacementProblem | undefined;
  /** These two are only for status, and are filled in last. */
  stage?: string | undefined;
  revision?: number | undefined;
}

/** The fields of a binding's spec from which each cluster's Work follows. */
export type DeliverySpec = Pick<BindingSpec, 'template' | 'overrides' | 'substitute' | 'dependsOn'>;

/** The template with the cluster's overrides, before any placeholder is filled in. */
export function unfilledSpecFor(
  { template, overrides = [], dependsOn = [] }: DeliverySpec,
  cluster: FleetCluster,
): WorkSpec {
  const matching = overrides.filter((override) => matchesCluster(override, cluster));
  const patches = matching.flatMap((override) => override.patches ?? []);
  const bundles = matching.findLast((override) => override.bundles)?.bundles;
  return {
    ...template,
    ...(bundles && { bundles }),
    ...(patches.length > 0 && { patches }),
    ...(dependsOn.length > 0 && { dependsOn: [...new Set([...dependsOn, ...(template.dependsOn ?? [])])] }),
    cluster: cluster.name,
  };
}

export function desiredWorkFor(binding: DeliverySpec, cluster: FleetCluster): DesiredWork {
  try {
    const spec = unfilledSpecFor(binding, cluster);
    if ((spec.patches?.length ?? 0) > PATCH_LIMIT)
      throw new PermanentError('TooManyPatches', `Its overrides have over ${PATCH_LIMIT} patches. Combine some.`);
    if (!binding.substitute) return { cluster: cluster.name, spec };
    // A Work fills in its Bundles itself. The variables travel in its spec, so that a change to one
    // is rolled out in steps.
    const variables = spec.bundles?.length ? { variables: { ...cluster.variables } } : {};
    return { cluster: cluster.name, spec: { ...substitute(spec, cluster), ...variables } };
  } catch (error) {
    if (!(error instanceof PermanentError)) throw error;
    return { cluster: cluster.name, problem: { reason: error.reason, message: error.message } };
  }
}

/**
 * A template with no manifests is more likely the output of a broken pipeline than a request to
 * delete everything, so it is not rolled out. A template that only copies Secrets is accepted, as
 * long as no cluster would lose manifests by it.
 */
export function emptyTemplateProblem(template: WorkTemplate, works: readonly LiveWork[]): PlacementProblem | undefined {
  const hasContent = ({ manifests, bundles = [] }: WorkTemplate): boolean => manifests.length + bundles.length > 0;
  if (hasContent(template) || template.allowEmpty) return undefined;
  if (template.secretsFrom.length > 0 && !works.some(({ spec }) => hasContent(spec))) return undefined;
  return {
    reason: 'NoManifests',
    message:
      'spec.template.manifests is empty, so no cluster is changed or removed. Put the manifests back. ' +
      'Only if everything is meant to be deleted, set spec.template.allowEmpty.',
  };
}

/** Every `lastReady` in a binding's stored status. */
export function seenReadyIn(status: Partial<BindingStatus> | undefined): Set<string> {
  return new Set(status?.clusters?.flatMap(({ lastReady }) => lastReady ?? []));
}

/**
 * The chosen clusters in rollout order, followed by those that are no longer chosen and still have
 * a Work, by name. `seenReady` is from `seenReadyIn`.
 */
export function placementsOf(
  desired: readonly DesiredWork[],
  works: readonly LiveWork[],
  seenReady: ReadonlySet<string> = new Set(),
): Placement[] {
  const remaining = new Map(works.map((work) => [work.spec.cluster ?? '', work]));
  const chosen = desired.map((wanted): Placement => {
    const work = remaining.get(wanted.cluster);
    remaining.delete(wanted.cluster);
    const phase = wanted.spec ? phaseOf(wanted.spec, work) : 'blocked';
    return { ...wanted, work, phase, wasReady: !!work && hasBeenReady(work, seenReady) };
  });
  const unchosen = [...remaining]
    .sort(([a], [b]) => compareText(a, b))
    .map(([cluster, work]): Placement => {
      const phase = work.metadata.deletionTimestamp ? 'removing' : 'awaitingRemoval';
      return { cluster, work, phase, wasReady: hasBeenReady(work, seenReady) };
    });
  return [...chosen, ...unchosen];
}

function phaseOf(spec: WorkSpec, work: LiveWork | undefined): PlacementPhase {
  if (work?.metadata.deletionTimestamp) return 'updating';
  if (!work || !hasSpec(work, spec)) return 'outdated';
  return workStateOf(work).state === 'ready' ? 'ready' : 'updating';
}

export function isChosen({ phase }: Pick<Placement, 'phase'>): boolean {
  return phase !== 'awaitingRemoval' && phase !== 'removing';
}

/** Whether the rollout has reached this cluster, and its Work has failed. */
export function hasFailed({ phase, work }: Placement): boolean {
  return (phase === 'updating' || phase === 'removing') && !!work && workStateOf(work).state === 'failed';
}

/**
 * The fields of the template that a Work gets at once, without waiting for its turn. They only make
 * a Work do less: `suspend`, `deletionPolicy: Keep` and `ReportDiff`. Undoing one of them waits for
 * the cluster's turn. The exception is a Work that is being deleted: it has had its turn, so it is
 * resumed at once.
 */
export function immediateFieldsFor(template: WorkTemplate, { spec, metadata }: LiveWork): Partial<WorkSpec> {
  const { suspend, deletionPolicy, applyStrategy } = template;
  return {
    ...((suspend || metadata.deletionTimestamp) && { suspend }),
    ...(deletionPolicy === 'Keep' && { deletionPolicy }),
    ...(applyStrategy.type === 'ReportDiff' && { applyStrategy: { ...spec.applyStrategy, type: 'ReportDiff' } }),
  };
}

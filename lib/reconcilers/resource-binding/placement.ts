// Where each cluster stands in a rollout. It is worked out afresh from the Works on every pass.
import { compareText, type FleetCluster, PermanentError } from '../../api/index.ts';
import { hasSpec } from '../owned-work/owned-work.ts';
import { type LiveWork, workStateOf } from '../owned-work/status.ts';
import type { WorkSpec, WorkTemplate } from '../work/resource.ts';
import { hasBeenReady } from './history.ts';
import type { BindingSpec } from './resource.ts';
import { substitute } from './substitute.ts';

export type Position =
  /** Ready at the present template. */
  | 'done'
  /** Has the present template and is not ready, or its Work has to go before it can have it. */
  | 'changing'
  /** Lacks the present template, whether or not it is ready at an earlier one. */
  | 'due'
  /** The template cannot be filled in for it. */
  | 'blocked'
  /** No longer chosen, and waits for its turn. */
  | 'leaving'
  | 'removing';

export interface Problem {
  reason: string;
  message: string;
}

/** What a chosen cluster should get, or why it can get nothing. */
export type Wish = { cluster: string } & ({ spec: WorkSpec; problem?: never } | { spec?: never; problem: Problem });

export interface Placement {
  cluster: string;
  position: Position;
  work?: LiveWork | undefined;
  /** Whether the Work is ready at its present spec, or has been seen to be. */
  wasReady: boolean;
  spec?: WorkSpec | undefined;
  /** Trouble of the binding's own, which no Work reports. */
  problem?: Problem | undefined;
}

export function wishFor({ template, substitute: fill }: BindingSpec, cluster: FleetCluster): Wish {
  try {
    const filled = fill ? substitute(template, cluster) : template;
    return { cluster: cluster.name, spec: { ...filled, cluster: cluster.name } };
  } catch (error) {
    if (!(error instanceof PermanentError)) throw error;
    return { cluster: cluster.name, problem: { reason: error.reason, message: error.message } };
  }
}

/**
 * A template with no manifests is more likely a pipeline's failed render than a wish, so it reaches no cluster. One
 * that copies Secrets may have none, as long as no cluster would lose any.
 */
export function mistakeIn(template: WorkTemplate, works: readonly LiveWork[]): Problem | undefined {
  if (template.manifests.length > 0 || template.allowEmpty) return undefined;
  if (template.secretsFrom.length > 0 && works.every(({ spec }) => spec.manifests.length === 0)) return undefined;
  return {
    reason: 'NoManifests',
    message:
      'spec.template.manifests is empty, so no cluster is changed or removed. Put the manifests back. ' +
      'Only if everything is meant to be deleted, set spec.template.allowEmpty.',
  };
}

/**
 * The chosen clusters in their order, then by name those that have only a Work left.
 * `seenReady` holds each `lastReady` of the binding's earlier status.
 */
export function placementsOf(
  wishes: readonly Wish[],
  works: readonly LiveWork[],
  seenReady: ReadonlySet<string> = new Set(),
): Placement[] {
  const left = new Map(works.map((work) => [work.spec.cluster ?? '', work]));
  const chosen = wishes.map((wish): Placement => {
    const work = left.get(wish.cluster);
    left.delete(wish.cluster);
    const position = wish.spec ? positionOf(wish.spec, work) : 'blocked';
    return { ...wish, work, position, wasReady: !!work && hasBeenReady(work, seenReady) };
  });
  const others = [...left]
    .sort(([a], [b]) => compareText(a, b))
    .map(([cluster, work]): Placement => {
      const position = work.metadata.deletionTimestamp ? 'removing' : 'leaving';
      return { cluster, work, position, wasReady: hasBeenReady(work, seenReady) };
    });
  return [...chosen, ...others];
}

function positionOf(spec: WorkSpec, work: LiveWork | undefined): Position {
  if (work?.metadata.deletionTimestamp) return 'changing';
  if (!work || !hasSpec(work, spec)) return 'due';
  return workStateOf(work).state === 'ready' ? 'done' : 'changing';
}

export function isChosen({ position }: Pick<Placement, 'position'>): boolean {
  return position !== 'leaving' && position !== 'removing';
}

/** Whether the rollout has come to it, and it has failed. */
export function hasFailed({ position, work }: Placement): boolean {
  return (position === 'changing' || position === 'removing') && !!work && workStateOf(work).state === 'failed';
}

/**
 * The part of a template that only holds a Work back, and so reaches it out of turn. What sets it going again waits
 * for its turn, except that a Work which is being deleted has had its turn.
 */
export function restraintsFor(template: WorkTemplate, { spec, metadata }: LiveWork): Partial<WorkSpec> {
  const { suspend, deletionPolicy, applyStrategy } = template;
  return {
    ...((suspend || metadata.deletionTimestamp) && { suspend }),
    ...(deletionPolicy === 'Keep' && { deletionPolicy }),
    ...(applyStrategy.type === 'ReportDiff' && { applyStrategy: { ...spec.applyStrategy, type: 'ReportDiff' } }),
  };
}

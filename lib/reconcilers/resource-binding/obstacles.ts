// What keeps a binding from changing any cluster, although each cluster's spec can be worked out.
import { type Context, findCondition, type Instance, PermanentError } from '../../api/index.ts';
import { findBundles, MissingContentError } from '../bundle/store.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { describeCycle, findCycle } from '../work/cycle.ts';
import { type DesiredWork, type PlacementProblem, placementsOf } from './placement.ts';
import { type BindingSpec, type BindingStatus, ResourceBinding } from './resource.ts';

export interface RolloutObstacle extends PlacementProblem {
  /** Whether it is expected to pass by itself, and so is no failure. */
  isTemporary?: boolean;
  /** Set if it can pass without an edit to the binding. */
  checkEvery?: string;
}

export async function findObstacle(
  { metadata, spec, status }: Instance<BindingSpec, BindingStatus>,
  desired: readonly DesiredWork[],
  works: readonly LiveWork[],
  { kube, key, fleet, now }: Context,
): Promise<RolloutObstacle | undefined> {
  const known = new Set([
    ...fleet.clusters.map(({ name }) => name),
    ...(status?.clusters ?? []).map(({ name }) => name),
  ]);
  const misspelt = findUnknownName(spec, known);
  if (misspelt) return misspelt;

  const cycle = await findCycle(metadata.name, async (name) => {
    const other = name === metadata.name ? spec : (await kube.get(ResourceBinding, { ...key, name }))?.spec;
    return [...(other?.dependsOn ?? []), ...(other?.template.dependsOn ?? [])];
  });
  if (cycle) return { reason: 'DependencyCycle', message: describeCycle(cycle), checkEvery: '30s' };

  // A Work that was given Bundles which are missing could not even go on correcting drift.
  const bundled = desired.filter(({ spec }) => spec?.bundles?.length);
  const outdated = placementsOf(bundled, works).filter(({ phase }) => phase === 'outdated');
  try {
    await findBundles(kube, key.namespace, [...new Set(outdated.flatMap(({ spec }) => spec?.bundles ?? []))]);
    return undefined;
  } catch (error) {
    if (error instanceof PermanentError) return { reason: error.reason, message: error.message, checkEvery: '5m' };
    if (!(error instanceof MissingContentError)) throw error;
    const waited = findCondition(status?.conditions, 'Reconciling');
    const waitedMs = waited?.reason === error.reason ? now() - Date.parse(waited.lastTransitionTime) : 0;
    const checkEvery = waitedMs < 60_000 ? '2s' : '10s';
    return { reason: error.reason, message: error.message, isTemporary: true, checkEvery };
  }
}

/** Going ahead would change the very cluster that a misspelt name was meant to protect. */
export function findUnknownName(spec: BindingSpec, known: ReadonlySet<string>): PlacementProblem | undefined {
  const lists = [
    { place: 'spec.hold', names: spec.hold },
    ...(spec.rollout.stages ?? []).map(({ name, clusters }) => ({ place: `The stage ${name}`, names: clusters })),
  ];
  for (const { place, names } of lists) {
    const unknown = names?.find((name) => !known.has(name));
    if (!unknown) continue;
    const message = `${place} names "${unknown}", which is no cluster of this deployment. No cluster is changed until it is corrected or removed.`;
    return { reason: 'UnknownCluster', message };
  }
  return undefined;
}

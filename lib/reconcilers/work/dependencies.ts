// `spec.dependsOn`: a Work's changes wait until the Works that it names are ready, and their deletion
// waits until it has gone.
//
// A name stands for the Work of that name, and for the Work that a ResourceBinding or a Component of
// that name keeps, as long as it has the same target cluster.
import { type Context, type Kube, type Selector, titleOf } from '../../api/index.ts';
import { readStates } from '../../apply/index.ts';
import { childName, hasSpec } from '../owned-work/owned-work.ts';
import { type LiveWork, workStateOf } from '../owned-work/status.ts';
import { chooseClusters } from '../resource-binding/choose.ts';
import { desiredWorkFor } from '../resource-binding/placement.ts';
import { ResourceBinding } from '../resource-binding/resource.ts';
import { listByCluster } from '../select.ts';
import { describeCycle, findCycle } from './cycle.ts';
import { Work, type WorkObject, type WorkSpec } from './resource.ts';

/** The runtime copies a Work's references to this annotation. */
const REFERENCES = 'outrigger.dev/references';

export interface UnmetDependency {
  /** Completes the sentence "it waits for …". */
  waitsFor: string;
  /** Set if the wait can never end. */
  cycle?: string | undefined;
}

/** Every name that a Work which this one depends on may have. A change to any of them wakes it. */
export function dependencyNamesOf({ dependsOn = [], cluster }: WorkSpec): string[] {
  return dependsOn.flatMap((name) => workNamesFor(name, cluster));
}

/** The first dependency that is not ready, if any. */
export async function findUnmetDependency(work: WorkObject, context: Context): Promise<UnmetDependency | undefined> {
  const cluster = work.spec.cluster ?? context.key.cluster;
  for (const name of work.spec.dependsOn ?? []) {
    const cause = await explainUnready(name, cluster, context);
    if (cause === undefined) continue;
    const cycle = await findCycle(work.metadata.name, (each) => listDependencies(each, cluster, context));
    return { waitsFor: `${name}, which ${cause}`, cycle: cycle && describeCycle(cycle) };
  }
  return undefined;
}

/**
 * The title of a Work that depends on this one, and still has objects in the cluster. One that this
 * Work depends on in turn does not count, or neither could ever go.
 */
export async function findDependant(work: WorkObject, context: Context): Promise<string | undefined> {
  const { kube, key } = context;
  const cluster = work.spec.cluster ?? key.cluster;
  const list = (selector: Selector) => (kube as Required<Kube>).listMetadata(Work, selector);
  for (const metadata of await listByCluster(list, { namespace: key.namespace }, cluster, key.cluster)) {
    // The annotation spares downloading every Work. One that names no cluster cannot refer to a
    // binding's Work by name, so any reference at all is worth a look unless it names another cluster.
    const references = metadata.annotations?.[REFERENCES];
    const mayRefer =
      references &&
      (references.includes(`/${key.name}`) || !metadata.ownerReferences || metadata.name.endsWith('-component'));
    const other = mayRefer && metadata.name !== key.name ? await kube.get(Work, metadata) : undefined;
    if (!other || (other.spec.cluster ?? key.cluster) !== cluster) continue;
    if (!dependencyNamesOf({ ...other.spec, cluster }).includes(key.name)) continue;
    if (readStates(other.status).inventory.every(({ kept }) => kept)) continue;
    const viaOther = (name: string): Promise<string[]> =>
      name === metadata.name ? Promise.resolve([key.name]) : listDependencies(name, cluster, context);
    if (!(await findCycle(metadata.name, viaOther))) return titleOf(Work.kind, metadata);
  }
  return undefined;
}

function workNamesFor(name: string, cluster: string | undefined): string[] {
  return [name, ...(cluster ? [childName(name, `.${cluster}`)] : []), childName(name, '-component')];
}

async function readWorksFor(name: string, cluster: string, { kube, key }: Context): Promise<LiveWork[]> {
  const works = await Promise.all(workNamesFor(name, cluster).map((each) => kube.get(Work, { ...key, name: each })));
  return works.flatMap((work) => (work && (work.spec.cluster ?? key.cluster) === cluster ? work : []));
}

/** The names of the Works that the Work of this name depends on. */
async function listDependencies(name: string, cluster: string, context: Context): Promise<string[]> {
  const work = await context.kube.get(Work, { ...context.key, name });
  const found = await Promise.all((work?.spec.dependsOn ?? []).map((each) => readWorksFor(each, cluster, context)));
  return found.flat().map(({ metadata }) => metadata.name);
}

async function explainUnready(name: string, cluster: string, context: Context): Promise<string | undefined> {
  const works = await readWorksFor(name, cluster, context);
  if (works.length === 0) return `has no Work for ${cluster} in this namespace yet`;
  for (const work of works) {
    if (work.metadata.deletionTimestamp) return `is being removed from ${cluster}`;
    if (work.spec.applyStrategy.type === 'ReportDiff') return 'only reports differences';
    if (workStateOf(work).state !== 'ready') return `is not ready on ${cluster}`;
    if (await isBehindItsBinding(work, cluster, context)) return `has a change that has not reached ${cluster} yet`;
  }
  return undefined;
}

/** When an operator and its user are changed together, the user must wait for the operator's new version. */
async function isBehindItsBinding(work: LiveWork, cluster: string, { kube, key, fleet }: Context): Promise<boolean> {
  const owner = work.metadata.ownerReferences?.find(({ kind }) => kind === ResourceBinding.kind);
  const binding = owner && (await kube.get(ResourceBinding, { ...key, name: owner.name }));
  if (!binding || binding.spec.hold?.includes(cluster)) return false;
  const { spec, status, metadata } = binding;
  const isReadyThere = status?.clusters?.some(({ name, ready }) => name === cluster && ready);
  if (isReadyThere && status?.observedGeneration === metadata.generation) return false;
  const chosen = chooseClusters(spec, fleet, key.cluster).chosen.find(({ name }) => name === cluster);
  const wanted = chosen && desiredWorkFor(spec, chosen).spec;
  return wanted !== undefined && !hasSpec(work, wanted);
}

// Names, lists and adopts the Works of a binding.
import type { Child, Context, Instance, Kube, Ref, Selector } from '../../api/index.ts';
import { sizeOf } from '../../apply/index.ts';
import { adoptWorks, isControlledBy, isOrphanOf } from '../owned-work/adopt.ts';
import { childName } from '../owned-work/owned-work.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { Work, type WorkSpec } from '../work/resource.ts';
import { type BindingSpec, type BindingStatus, ResourceBinding } from './resource.ts';
import { createSlimmer } from './slim.ts';

export const BINDING_LABEL = 'outrigger.dev/binding';
const LABEL_LIMIT = 63;
const STATUS_BYTES_EACH = 650;

export function workFor(binding: string, cluster: string, spec: WorkSpec): Child<{ spec: WorkSpec }> {
  // A cluster's name has no dot, so no other pair of binding and cluster gives the same name.
  return { name: childName(binding, `.${cluster}`), labels: { [BINDING_LABEL]: bindingLabelOf(binding) }, spec };
}

/**
 * A user's copy of a Work has the labels and annotations of the original. Only its name shows that it
 * was never the binding's.
 */
export function isNamedFor(binding: string, { metadata, spec }: LiveWork): boolean {
  return spec.cluster !== undefined && metadata.name === workFor(binding, spec.cluster, spec).name;
}

export async function listWorks(binding: Instance<BindingSpec>, kube: Kube): Promise<LiveWork[]> {
  return (await listLabelled(binding, kube)).filter((work) => isControlledBy(work, binding));
}

/**
 * Lists the binding's Works, after adopting those that an earlier binding of the same name has
 * left.
 *
 * An adopted Work whose cluster is not chosen would be deleted, so only a binding's first reconcile
 * adopts such a Work. A binding that has long existed beside the orphan, as it could under version
 * 0.1.0, must not suddenly delete that workload.
 */
export async function listAndAdoptWorks(
  binding: Instance<BindingSpec, BindingStatus>,
  chosen: readonly string[],
  context: Context,
): Promise<LiveWork[]> {
  const labelled = await listLabelled(binding, context.kube);
  const isWanted = ({ spec }: LiveWork): boolean => !binding.status?.totals || chosen.includes(spec.cluster ?? '');
  const orphans = labelled.filter(
    (work) => isOrphanOf(work, binding, context.key) && isNamedFor(binding.metadata.name, work) && isWanted(work),
  );
  const adopted = await adoptWorks(context, ResourceBinding, binding, orphans, createSlimmer(binding.spec.template));
  return [...labelled.filter((work) => isControlledBy(work, binding)), ...adopted];
}

/** Lists by label, so as not to download the manifests of every other binding in the namespace. */
async function listLabelled({ metadata, spec }: Instance<BindingSpec>, kube: Kube): Promise<LiveWork[]> {
  const { manifests, bundles = [] } = spec.template;
  // How many objects the Bundles hold is not known here, so they are taken for a chart of some size.
  const expectedBytes = sizeOf(spec.template) + (manifests.length + (bundles.length > 0 ? 100 : 0)) * STATUS_BYTES_EACH;
  return Array.fromAsync(
    (kube as Required<Kube>).scan(Work, selectorOfBinding(metadata), expectedBytes),
    createSlimmer(spec.template),
  );
}

/** The value of `BINDING_LABEL` on the Works of a binding. */
export function bindingLabelOf(binding: string): string {
  return childName(binding, '', LABEL_LIMIT);
}

/** Selects a binding's Works, and its Revisions. */
export function selectorOfBinding({ namespace, name }: Ref): Selector {
  return { namespace, labelSelector: `${BINDING_LABEL}=${bindingLabelOf(name)}` };
}

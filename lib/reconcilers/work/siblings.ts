// Finds what the other Works and the ResourceBindings in a Work's namespace want in its target
// cluster.

import {
  type Context,
  type FleetCluster,
  isStatus,
  type Live,
  PermanentError,
  type Selector,
  timestamp,
} from '../../api/index.ts';
import { identifiersIn, RequestCache, readStates, type SiblingObject, type SiblingWorks } from '../../apply/index.ts';
import { MissingContentError } from '../bundle/store.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { chooseClusters } from '../resource-binding/choose.ts';
import { desiredWorkFor, unfilledSpecFor } from '../resource-binding/placement.ts';
import { type BindingSpec, ResourceBinding } from '../resource-binding/resource.ts';
import { BINDING_LABEL, bindingLabelOf, workFor } from '../resource-binding/works.ts';
import { listByCluster } from '../select.ts';
import { defaultNamespaceOf, loadManifests, tailor } from './content.ts';
import { Work, type WorkObject } from './resource.ts';

/**
 * An annotation on a Work: when a sibling last released an object to it. It is written only to
 * trigger a reconcile.
 */
const OFFERED_AT = 'outrigger.dev/offered-at';

type Sibling = Pick<LiveWork, 'metadata' | 'spec' | 'status'>;

interface NamespaceContents {
  bindings: Live<{ spec: BindingSpec }>[];
  /** The Works that do not belong to one of those bindings. Some may have another target. */
  works: LiveWork[];
}

export function siblingWorksOf(work: WorkObject, context: Context): SiblingWorks {
  const { kube, key, fleet } = context;
  const target = work.spec.cluster ?? key.cluster;
  const isSibling = ({ metadata, spec }: Sibling): boolean =>
    metadata.name !== key.name && (spec.cluster ?? key.cluster) === target;
  const cache = new RequestCache();
  const listOnce = (): Promise<NamespaceContents> => cache.get('namespace', () => listNamespace(target, context));

  const readWorksOf = async (bindings: NamespaceContents['bindings']): Promise<LiveWork[]> => {
    const made: LiveWork[] = [];
    for (const { metadata } of bindings) {
      const found = await kube.get(Work, { ...key, name: workFor(metadata.name, target, work.spec).name });
      if (found) made.push(found);
    }
    return made;
  };

  const listDesired = async (): Promise<SiblingObject[]> => {
    const { bindings, works } = await listOnce();
    const planned = bindings.flatMap((binding) => {
      const cluster = chooseClusters(binding.spec, fleet, key.cluster).chosen.find(({ name }) => name === target);
      return cluster ? plannedWork(binding, cluster) : [];
    });
    // A cluster that is held keeps the Work that it has, whatever the template says.
    const held = await readWorksOf(bindings.filter(({ spec }) => spec.hold?.includes(target)));
    const applying = [...works, ...planned, ...held].filter(({ spec }) => spec.applyStrategy.type === 'Apply');
    const desired: SiblingObject[] = [];
    for (const sibling of applying.filter(isSibling)) desired.push(...(await listDesiredObjects(sibling, context)));
    return desired;
  };

  const listInventories = async (): Promise<SiblingObject[]> => {
    const { bindings, works } = await listOnce();
    return [...works, ...(await readWorksOf(bindings))].filter(isSibling).flatMap(({ metadata, spec, status }) => {
      const leaving = Boolean(metadata.deletionTimestamp) && spec.deletionPolicy === 'Delete';
      return readStates(status).inventory.map((identifier) => ({ identifier, work: metadata.name, leaving }));
    });
  };

  return {
    listDesired: () => cache.get('desired', listDesired),
    listInventories: () => cache.get('inventories', listInventories),
    async requestReconcile(name) {
      const metadata = { annotations: { [OFFERED_AT]: timestamp(context.now()) } };
      await context.kube.patch(Work, { ...context.key, name }, { metadata }).catch((error: unknown) => {
        // The Work does not exist yet if its binding's rollout has not reached this cluster.
        if (!isStatus(error, 404)) throw error;
      });
    },
  };
}

/**
 * A binding is read in place of its Works. Its template is what they will have once the rollout
 * reaches them, and it holds the manifests once, where its Works hold them once for each cluster.
 */
async function listNamespace(target: string, { kube, key }: Context): Promise<NamespaceContents> {
  const { namespace } = key;
  const isServed = await kube.discover(ResourceBinding.apiVersion, ResourceBinding.kind);
  const bindings = isServed ? await kube.list(ResourceBinding, { namespace }) : [];
  const labels = bindings.map(({ metadata }) => bindingLabelOf(metadata.name));
  const labelSelector = labels.length > 0 ? `${BINDING_LABEL} notin (${labels})` : undefined;
  const list = (selector: Selector) => kube.list(Work, selector);
  return { bindings, works: await listByCluster(list, { namespace, labelSelector }, target, key.cluster) };
}

/** The Work that a binding will have for this cluster. */
function plannedWork({ metadata, spec }: NamespaceContents['bindings'][number], cluster: FleetCluster): Sibling {
  // If the substitution fails, the template is used as it is. Most objects have no placeholder in
  // their names, and those must still be protected.
  const wanted = desiredWorkFor(spec, cluster).spec ?? unfilledSpecFor(spec, cluster);
  const planned = workFor(metadata.name, cluster.name, wanted);
  return { metadata: { ...metadata, name: planned.name }, spec: planned.spec };
}

/** A sibling's manifests, as far as they can be made out. Its own status reports what is wrong with them. */
async function listManifests(spec: Sibling['spec'], context: Context): Promise<unknown[]> {
  let manifests: unknown[] = spec.manifests;
  try {
    const written = await loadManifests(spec, context);
    manifests = [...written.bundled, ...written.inline].map(({ raw }) => raw);
    return tailor(written, spec, context).map(({ raw }) => raw);
  } catch (error) {
    if (error instanceof PermanentError || error instanceof MissingContentError) return manifests;
    throw error;
  }
}

async function listDesiredObjects({ metadata, spec }: Sibling, context: Context): Promise<SiblingObject[]> {
  const { name: work, deletionTimestamp } = metadata;
  const namespace = defaultNamespaceOf(spec, context);
  const copies = spec.secretsFrom.map(({ name, targetNamespace, targetName = name }) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: targetNamespace, name: targetName },
  }));
  return identifiersIn([...(await listManifests(spec, context)), ...copies]).map((identifier) => ({
    identifier: { ...identifier, namespace: identifier.namespace || namespace },
    work,
    leaving: Boolean(deletionTimestamp),
  }));
}

// Finds what the other Works and the ResourceBindings in a Work's namespace want in its target
// cluster.

import { type Context, type FleetCluster, isStatus, type Live, PermanentError, timestamp } from '../../api/index.ts';
import { identifiersIn, RequestCache, type SiblingObject, type SiblingWorks } from '../../apply/index.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { chooseClusters } from '../resource-binding/choose.ts';
import { type BindingSpec, ResourceBinding } from '../resource-binding/resource.ts';
import { substitute } from '../resource-binding/substitute.ts';
import { BINDING_LABEL, bindingLabelOf, workFor } from '../resource-binding/works.ts';
import { Work, type WorkObject } from './resource.ts';

/**
 * An annotation on a Work: when a sibling last released an object to it. It is written only to
 * trigger a reconcile.
 */
const OFFERED_AT = 'outrigger.dev/offered-at';

type Sibling = Pick<LiveWork, 'metadata' | 'spec' | 'status'>;

interface NamespaceContents {
  bindings: Live<{ spec: BindingSpec }>[];
  /** The Works that do not belong to one of those bindings. */
  works: LiveWork[];
}

export function siblingWorksOf(work: WorkObject, context: Context): SiblingWorks {
  const { kube, key, fleet } = context;
  const target = work.spec.cluster ?? key.cluster;
  const isSibling = ({ metadata, spec }: Sibling): boolean =>
    metadata.name !== key.name && (spec.cluster ?? key.cluster) === target;
  const cache = new RequestCache();
  const listOnce = (): Promise<NamespaceContents> => cache.get('namespace', () => listNamespace(context));

  const listDesired = async (): Promise<SiblingObject[]> => {
    const { bindings, works } = await listOnce();
    const planned = bindings.flatMap((binding) => {
      const cluster = chooseClusters(binding.spec, fleet, key.cluster).chosen.find(({ name }) => name === target);
      return cluster ? plannedWork(binding, cluster) : [];
    });
    const applying = [...works, ...planned].filter(({ spec }) => spec.applyStrategy.type === 'Apply');
    return applying.filter(isSibling).flatMap(desiredObjectsOf);
  };

  const listInventories = async (): Promise<SiblingObject[]> => {
    const { bindings, works } = await listOnce();
    const made: LiveWork[] = [];
    for (const { metadata } of bindings) {
      const found = await kube.get(Work, { ...key, name: workFor(metadata.name, target, work.spec).name });
      if (found) made.push(found);
    }
    return [...works, ...made].filter(isSibling).flatMap(({ metadata, spec, status }) => {
      const leaving = Boolean(metadata.deletionTimestamp) && spec.deletionPolicy === 'Delete';
      return (status?.inventory ?? []).map((identifier) => ({ identifier, work: metadata.name, leaving }));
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
async function listNamespace({ kube, key: { namespace } }: Context): Promise<NamespaceContents> {
  const isServed = await kube.discover(ResourceBinding.apiVersion, ResourceBinding.kind);
  const bindings = isServed ? await kube.list(ResourceBinding, { namespace }) : [];
  const labels = bindings.map(({ metadata }) => bindingLabelOf(metadata.name));
  const labelSelector = labels.length > 0 ? `${BINDING_LABEL} notin (${labels})` : undefined;
  return { bindings, works: await kube.list(Work, { namespace, labelSelector }) };
}

/** The Work that a binding will have for this cluster. */
function plannedWork({ metadata, spec }: NamespaceContents['bindings'][number], cluster: FleetCluster): Sibling {
  let { template } = spec;
  try {
    if (spec.substitute) template = substitute(template, cluster);
  } catch (error) {
    // If the substitution fails, the template is used as it is. Most objects have no placeholder in
    // their names, and those must still be protected.
    if (!(error instanceof PermanentError)) throw error;
  }
  const planned = workFor(metadata.name, cluster.name, { ...template, cluster: cluster.name });
  return { metadata: { ...metadata, name: planned.name }, spec: planned.spec };
}

function desiredObjectsOf({ metadata, spec }: Sibling): SiblingObject[] {
  const { namespace = '', name: work, deletionTimestamp } = metadata;
  const copies = spec.secretsFrom.map(({ name, targetNamespace, targetName = name }) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: targetNamespace, name: targetName },
  }));
  return identifiersIn([...spec.manifests, ...copies]).map((identifier) => ({
    identifier: { ...identifier, namespace: identifier.namespace || namespace },
    work,
    leaving: Boolean(deletionTimestamp),
  }));
}

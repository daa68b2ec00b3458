// Finds what the other Works and the bindings of a Work's namespace want in its cluster.

import { type Context, type FleetCluster, isStatus, type Live, PermanentError, timestamp } from '../../api/index.ts';
import { identifiersIn, type SiblingObject, type SiblingWorks } from '../../apply/index.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { chooseClusters } from '../resource-binding/choose.ts';
import { type BindingSpec, ResourceBinding } from '../resource-binding/resource.ts';
import { substitute } from '../resource-binding/substitute.ts';
import { BINDING_LABEL, bindingLabelOf, workFor } from '../resource-binding/works.ts';
import { Work, type WorkObject } from './resource.ts';

/** On a Work: when a neighbour last left an object for it. Changing it wakes the Work. */
const OFFERED_AT = 'outrigger.dev/offered-at';

type Neighbour = Pick<LiveWork, 'metadata' | 'spec' | 'status'>;

interface Found {
  bindings: Live<{ spec: BindingSpec }>[];
  /** Those that no binding stands for. */
  works: LiveWork[];
}

export function siblingWorksOf(work: WorkObject, context: Context): SiblingWorks {
  const { kube, key, fleet } = context;
  const target = work.spec.cluster ?? key.cluster;
  const isNeighbour = ({ metadata, spec }: Neighbour): boolean =>
    metadata.name !== key.name && (spec.cluster ?? key.cluster) === target;
  const find = once(() => listNamespace(context));
  return {
    listings: once(async () => {
      const { bindings, works } = await find();
      const planned = bindings.flatMap((binding) => {
        const cluster = chooseClusters(binding.spec, fleet, key.cluster).chosen.find(({ name }) => name === target);
        return cluster ? plannedWork(binding, cluster) : [];
      });
      const applying = [...works, ...planned].filter(({ spec }) => spec.applyStrategy.type === 'Apply');
      return applying.filter(isNeighbour).flatMap(listingsOf);
    }),
    holdings: once(async () => {
      const { bindings, works } = await find();
      const made: LiveWork[] = [];
      for (const { metadata } of bindings) {
        const found = await kube.get(Work, { ...key, name: workFor(metadata.name, target, work.spec).name });
        if (found) made.push(found);
      }
      return [...works, ...made].filter(isNeighbour).flatMap(({ metadata, spec, status }) => {
        const leaving = Boolean(metadata.deletionTimestamp) && spec.deletionPolicy === 'Delete';
        return (status?.inventory ?? []).map((identifier) => ({ identifier, work: metadata.name, leaving }));
      });
    }),
    async wake(name) {
      const metadata = { annotations: { [OFFERED_AT]: timestamp(context.now()) } };
      await context.kube.patch(Work, { ...context.key, name }, { metadata }).catch((error: unknown) => {
        // Its binding has not come to this cluster yet.
        if (!isStatus(error, 404)) throw error;
      });
    },
  };
}

/**
 * A binding stands for its Works: its template is what they will have once its rollout comes to them, and reading it
 * costs one copy where its Works would cost one for each cluster.
 */
async function listNamespace({ kube, key: { namespace } }: Context): Promise<Found> {
  const isServed = await kube.discover(ResourceBinding.apiVersion, ResourceBinding.kind);
  const bindings = isServed ? await kube.list(ResourceBinding, { namespace }) : [];
  const labels = bindings.map(({ metadata }) => bindingLabelOf(metadata.name));
  const labelSelector = labels.length > 0 ? `${BINDING_LABEL} notin (${labels})` : undefined;
  return { bindings, works: await kube.list(Work, { namespace, labelSelector }) };
}

function plannedWork({ metadata, spec }: Found['bindings'][number], cluster: FleetCluster): Neighbour {
  let { template } = spec;
  try {
    if (spec.substitute) template = substitute(template, cluster);
  } catch (error) {
    // Most names have no placeholder in them, and those still count.
    if (!(error instanceof PermanentError)) throw error;
  }
  const planned = workFor(metadata.name, cluster.name, { ...template, cluster: cluster.name });
  return { metadata: { ...metadata, name: planned.name }, spec: planned.spec };
}

function once<T>(ask: () => Promise<T>): () => Promise<T> {
  let answer: Promise<T> | undefined;
  return () => {
    answer ??= ask();
    return answer;
  };
}

function listingsOf({ metadata, spec }: Neighbour): SiblingObject[] {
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

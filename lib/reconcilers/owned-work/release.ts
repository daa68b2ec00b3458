import {
  type Context,
  CustomResourceDefinition,
  type Instance,
  type Kind,
  type Rule,
  timestamp,
} from '../../api/index.ts';
import { Work } from '../work/resource.ts';
import { amendWork, type Writer } from './owned-work.ts';
import type { LiveWork } from './status.ts';

const GROUP = 'outrigger.dev';

/** The right that `worksToRemove` needs. */
export function ownCrdRule({ plural }: Kind<unknown>): Rule {
  return {
    apiGroups: ['apiextensions.k8s.io'],
    resources: ['customresourcedefinitions'],
    resourceNames: [`${plural}.${GROUP}`],
    verbs: ['get'],
  };
}

/** The Works that an owner which is being deleted has to take down before it may go. */
export async function worksToRemove(
  owner: Instance,
  { plural }: Kind<unknown>,
  writer: Writer,
  read: () => Promise<LiveWork[]>,
): Promise<LiveWork[]> {
  // `kubectl delete --cascade=orphan` asks for the Works to stay.
  if (owner.metadata.finalizers?.includes('orphan')) return [];
  if (!(await writer.kube.discoverAnyVersion(GROUP, Work.kind))) return [];
  const works = await read();
  const crd = await writer.kube.get(CustomResourceDefinition, { name: `${plural}.${GROUP}` });
  if (!crd?.metadata.deletionTimestamp) return works;
  // Outrigger itself is being removed. The garbage collector will take the Works, and the workloads must stay.
  for (const work of works) await amendWork(writer, work, { deletionPolicy: 'Keep' });
  return [];
}

/**
 * Deletes a Work unless it is going already, and returns it as it then stands. Nothing can be cleaned up in a cluster
 * that has left the config, so its objects are kept. If the cluster returns, a Work of the same name finds them its own.
 */
export async function removeWork(context: Context, work: LiveWork): Promise<LiveWork> {
  const { cluster } = work.spec;
  const retired = cluster !== undefined && !context.fleet.clusters.some(({ name }) => name === cluster);
  const amended = await amendWork(context, work, retired ? { deletionPolicy: 'Keep' } : {});
  const { metadata } = amended;
  if (metadata.deletionTimestamp) return amended;
  await context.kube.delete(Work, metadata, { uid: metadata.uid });
  return { ...amended, metadata: { ...metadata, deletionTimestamp: timestamp(context.now()) }, status: {} };
}

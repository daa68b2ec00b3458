// This folder is what ResourceBinding and Component share. Neither touches a member cluster itself:
// each writes Works, and reads what those Works report.
// - This file creates, updates and deletes an owner's Work.
// - `status.ts` reads a Work's status. It is the one place that interprets a Work's reasons.
// - `adopt.ts` lets an owner that was created again take over its predecessor's Works.
// - `rounding.ts` leaves alone the large integers that version 0.1.0 wrote into Works rounded.
import { isDeepStrictEqual } from 'node:util';
import {
  type Child,
  type Context,
  CustomResourceDefinition,
  digest,
  type Instance,
  type Kind,
  type Rule,
  timestamp,
} from '../../api/index.ts';
import { Work, type WorkSpec } from '../work/resource.ts';
import { describeCollision, isControlledBy } from './adopt.ts';
import type { LiveWork } from './status.ts';

export type WorkClients = Pick<Context, 'children' | 'kube'>;

const GROUP = 'outrigger.dev';
const NAME_LIMIT = 253;

/**
 * The owner's name followed by a suffix. If that would pass the limit, the owner's name is cut and
 * ends in a hash, so that two long names with the same beginning still give different results.
 */
export function childName(owner: string, suffix: string, limit = NAME_LIMIT): string {
  if (owner.length + suffix.length <= limit) return `${owner}${suffix}`;
  const hash = digest(owner).slice(0, 10);
  return `${owner.slice(0, limit - suffix.length - hash.length)}${hash}${suffix}`;
}

export function hasSpec(work: LiveWork, spec: WorkSpec): boolean {
  return isDeepStrictEqual(work.spec, spec);
}

export function hasFields(work: LiveWork, fields: Partial<WorkSpec>): boolean {
  return operationsFor(work, fields).length === 0;
}

/**
 * Creates the Work, or replaces its spec. The annotations are written in the same request as the
 * spec, so that a crash cannot separate them. Nothing is sent if the Work has this spec already.
 */
export async function writeWork(
  clients: WorkClients,
  owner: Instance,
  work: LiveWork | undefined,
  wanted: Child<{ spec: WorkSpec }>,
): Promise<LiveWork> {
  if (!work) return createWork(clients, owner, wanted);
  const { spec, annotations } = wanted;
  // The spec is replaced with a JSON patch. Server-side apply would keep a field that someone else
  // has added, and the Work's spec would then never equal the wanted one.
  return hasSpec(work, spec)
    ? work
    : patchWork(clients, work, [{ op: 'add', path: '/spec', value: spec }], annotations);
}

/**
 * Sets the given fields of the spec, and leaves the others alone, even if someone has edited them
 * since the Work was read. Nothing is sent if the Work has these values already.
 */
export async function patchWorkSpec(
  clients: WorkClients,
  work: LiveWork,
  fields: Partial<WorkSpec>,
  annotations?: Record<string, string>,
): Promise<LiveWork> {
  const operations = operationsFor(work, fields);
  return operations.length > 0 ? patchWork(clients, work, operations, annotations) : work;
}

async function createWork(clients: WorkClients, owner: Instance, wanted: Child<{ spec: WorkSpec }>): Promise<LiveWork> {
  try {
    return await clients.children.apply(Work, wanted);
  } catch (error) {
    // If another Work has this name, the runtime's usual advice for a child that is in the way
    // would be unsafe: deleting a Work deletes its objects. So the error is replaced with one that
    // says how to keep them.
    const ref = { namespace: owner.metadata.namespace, name: wanted.name };
    const other = await clients.kube.get(Work, ref).catch(() => undefined);
    throw other && !isControlledBy(other, owner) ? new Error(describeCollision(other, owner)) : error;
  }
}

function operationsFor(work: LiveWork, fields: Partial<WorkSpec>): object[] {
  return Object.entries(fields)
    .filter(([field, value]) => !isDeepStrictEqual(work.spec[field as keyof WorkSpec], value))
    .map(([field, value]) => ({ op: 'add', path: `/spec/${field}`, value }));
}

/** Applies a JSON patch, unless the Work has been replaced by another of the same name. */
function patchWork(
  { kube }: WorkClients,
  { metadata }: LiveWork,
  operations: object[],
  annotations: Record<string, string> = {},
): Promise<LiveWork> {
  const annotationOperations = Object.entries(annotations).map(([name, value]) => ({
    op: 'add',
    path: `/metadata/annotations/${name.replaceAll('/', '~1')}`,
    value,
  }));
  const hasNoAnnotations = annotationOperations.length > 0 && !metadata.annotations;
  return kube.patch(Work, metadata, [
    { op: 'test', path: '/metadata/uid', value: metadata.uid },
    ...operations,
    ...(hasNoAnnotations ? [{ op: 'add', path: '/metadata/annotations', value: annotations }] : annotationOperations),
  ]);
}

/** The permission to read the owner's own CRD, which `listWorksToRemove` needs. */
export function readOwnCrdRule({ plural }: Kind<unknown>): Rule {
  return {
    apiGroups: ['apiextensions.k8s.io'],
    resources: ['customresourcedefinitions'],
    resourceNames: [`${plural}.${GROUP}`],
    verbs: ['get'],
  };
}

/**
 * The Works that an owner must delete before its finalizer is removed. `read` lists the owner's
 * Works. If the owner's CRD is being deleted, this sets them all to keep their objects, and returns
 * none.
 */
export async function listWorksToRemove(
  owner: Instance,
  { plural }: Kind<unknown>,
  clients: WorkClients,
  read: () => Promise<LiveWork[]>,
): Promise<LiveWork[]> {
  // `kubectl delete --cascade=orphan` asks for the Works to stay.
  if (owner.metadata.finalizers?.includes('orphan')) return [];
  if (!(await clients.kube.discoverAnyVersion(GROUP, Work.kind))) return [];
  const works = await read();
  const crd = await clients.kube.get(CustomResourceDefinition, { name: `${plural}.${GROUP}` });
  if (!crd?.metadata.deletionTimestamp) return works;
  // The CRD is being deleted, so Outrigger is being uninstalled. The garbage collector will delete
  // the Works, and that must not take the workloads down.
  for (const work of works) await patchWorkSpec(clients, work, { deletionPolicy: 'Keep' });
  return [];
}

/**
 * Deletes a Work unless it is being deleted already, and returns it as it then stands.
 *
 * If its cluster has been removed from the config, nothing can be cleaned up there, so the Work is
 * told to keep its objects. Should the cluster be added again, a Work of the same name finds that
 * it owns them.
 */
export async function removeWork(context: Context, work: LiveWork): Promise<LiveWork> {
  const { cluster } = work.spec;
  const isClusterRemoved = cluster !== undefined && !context.fleet.clusters.some(({ name }) => name === cluster);
  const patched = await patchWorkSpec(context, work, isClusterRemoved ? { deletionPolicy: 'Keep' } : {});
  const { metadata } = patched;
  if (metadata.deletionTimestamp) return patched;
  await context.kube.delete(Work, metadata, { uid: metadata.uid });
  return { ...patched, metadata: { ...metadata, deletionTimestamp: timestamp(context.now()) }, status: {} };
}

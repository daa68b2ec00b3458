import { isDeepStrictEqual } from 'node:util';
import { type Child, type Context, digest, type Instance } from '../../api/index.ts';
import { Work, type WorkSpec } from '../work/resource.ts';
import { describeCollision, isControlledBy } from './adopt.ts';
import type { LiveWork } from './status.ts';

export type Writer = Pick<Context, 'children' | 'kube'>;

const NAME_LIMIT = 253;

/** The owner's name and a suffix. A name that leaves no room is cut, and a hash keeps it apart from its like. */
export function nameAfter(owner: string, suffix: string, limit = NAME_LIMIT): string {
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
 * Creates the Work, or gives it exactly this spec, and in the same request the annotations. Nothing is sent if it has
 * the spec already.
 */
export async function writeWork(
  writer: Writer,
  owner: Instance,
  work: LiveWork | undefined,
  wanted: Child<{ spec: WorkSpec }>,
): Promise<LiveWork> {
  if (!work) return createWork(writer, owner, wanted);
  const { spec, annotations } = wanted;
  // An apply would leave a field that somebody else has added, and the two specs would never be equal.
  return hasSpec(work, spec) ? work : patch(writer, work, [{ op: 'add', path: '/spec', value: spec }], annotations);
}

/** Sets some fields of the spec, and leaves the rest, even if it has been edited since it was read. */
export async function amendWork(
  writer: Writer,
  work: LiveWork,
  fields: Partial<WorkSpec>,
  annotations?: Record<string, string>,
): Promise<LiveWork> {
  const operations = operationsFor(work, fields);
  return operations.length > 0 ? patch(writer, work, operations, annotations) : work;
}

async function createWork(writer: Writer, owner: Instance, wanted: Child<{ spec: WorkSpec }>): Promise<LiveWork> {
  try {
    return await writer.children.apply(Work, wanted);
  } catch (error) {
    // The advice for any other child that is in the way does not suit a Work, whose deletion takes its objects down.
    const ref = { namespace: owner.metadata.namespace, name: wanted.name };
    const other = await writer.kube.get(Work, ref).catch(() => undefined);
    throw other && !isControlledBy(other, owner) ? new Error(describeCollision(other, owner)) : error;
  }
}

function operationsFor(work: LiveWork, fields: Partial<WorkSpec>): object[] {
  return Object.entries(fields)
    .filter(([field, value]) => !isDeepStrictEqual(work.spec[field as keyof WorkSpec], value))
    .map(([field, value]) => ({ op: 'add', path: `/spec/${field}`, value }));
}

function patch(
  { kube }: Writer,
  { metadata }: LiveWork,
  operations: object[],
  annotations: Record<string, string> = {},
): Promise<LiveWork> {
  const annotating = Object.entries(annotations).map(([name, value]) => ({
    op: 'add',
    path: `/metadata/annotations/${name.replaceAll('/', '~1')}`,
    value,
  }));
  const lacksMap = annotating.length > 0 && !metadata.annotations;
  return kube.patch(Work, metadata, [
    { op: 'test', path: '/metadata/uid', value: metadata.uid },
    ...operations,
    ...(lacksMap ? [{ op: 'add', path: '/metadata/annotations', value: annotations }] : annotating),
  ]);
}

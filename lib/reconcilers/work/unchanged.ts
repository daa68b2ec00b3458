// What a reconcile need not read when it is only about some of a Work's objects.
import { type Context, findCondition } from '../../api/index.ts';
import { resourceName } from '../../api/object.ts';
import type { PassStart } from '../../apply/index.ts';
import type { WorkObject } from './resource.ts';

/**
 * Which objects may keep their entries in status. None may unless the last pass was complete.
 *
 * A change to a watched object has a request of its own. Any other object is read until the Work is
 * ready, so that no wave starts, and no Work becomes ready, on an old verdict. After that it is left
 * to the periodic check, which reads everything.
 */
export function unchangedObjectsOf(
  { metadata, status }: WorkObject,
  { childChanges }: Context,
): PassStart['mayPassOver'] {
  if (!childChanges || status?.observedGeneration !== metadata.generation) return undefined;
  if (status.cursor || status.retry || findCondition(status.conditions, 'Paused')) return undefined;
  // After an error that ended the whole pass, the entries are those of an earlier one.
  if (findCondition(status.conditions, 'Drifted')?.status === 'Unknown') return undefined;
  const isReady = findCondition(status.conditions, 'Ready')?.status === 'True';
  const changed = new Set(
    childChanges.changed.map(({ resource, namespace, name }) => `${resource}/${namespace}/${name}`),
  );
  return ({ identifier: { namespace, name }, kind }) => {
    const resource = kind && resourceName(kind);
    if (!resource || changed.has(`${resource}/${namespace}/${name}`)) return false;
    return isReady || childChanges.watched.includes(resource);
  };
}

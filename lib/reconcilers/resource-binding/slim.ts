// A roll-up holds every Work of its binding at once, and each may take over a megabyte. This cuts
// them down as they arrive, so that memory grows with the differences between them, and not with
// their number.
import { setFlagsFromString } from 'node:v8';
import { type ManifestCondition, sizeOf } from '../../apply/index.ts';
import { currentObjectsOf, failureOf, isObjectDown, type LiveWork, workStateOf } from '../owned-work/status.ts';
import type { WorkTemplate } from '../work/resource.ts';
import { LIST_LIMIT } from './roll-up.ts';

/** Works are at few contents at a time: the template, and those of the last rollouts. */
const MODELS_KEPT = 4;
/** A Work with a larger template, or more objects, makes a roll-up read tens of megabytes. */
const LARGE_BYTES = 100_000;
const LARGE_COUNT = 200;

/**
 * Returns a function to call with each Work, in the order of their clusters. Its result has an equal
 * spec, and of the entries in status only those that the binding's own status can list, or that
 * a decision rests on.
 */
export function createSlimmer(template: WorkTemplate): (work: LiveWork) => LiveWork {
  const models: unknown[] = [template.manifests];
  const room = { failed: LIST_LIMIT, drifted: LIST_LIMIT, diffed: LIST_LIMIT };
  const take = (list: keyof typeof room, belongs: unknown): boolean => Boolean(belongs) && room[list]-- > 0;

  if (sizeOf(template) > LARGE_BYTES) preferLessMemory();

  return (work) => {
    if ((work.status?.totals?.objects ?? 0) > LARGE_COUNT) preferLessMemory();
    const { managedFields: _, ...metadata } = work.metadata;
    const manifests = shareParts(work.spec.manifests, models);
    if (!models.includes(manifests)) models.splice(1, 0, manifests);
    models.length = Math.min(models.length, MODELS_KEPT);
    const slim = { ...work, metadata, spec: { ...work.spec, manifests } };
    if (!work.status) return slim;

    const { inventory, packed, ...status } = work.status;
    const objects = currentObjectsOf(work);
    const witness = objects.find(isObjectDown) ?? objects[0];
    const { unreachable } = workStateOf(work);
    const isListed = (object: ManifestCondition): boolean =>
      [
        take('failed', !unreachable && failureOf(object)),
        take('drifted', object.driftDetails),
        take('diffed', object.diffDetails),
      ].includes(true);
    const manifestConditions = objects.flatMap((object) => {
      if (isListed(object)) return object;
      return object === witness ? { ...object, driftDetails: undefined, diffDetails: undefined } : [];
    });
    // The entries that are dropped must still be counted, even if the Work has reported no totals.
    const count = (pick: (object: ManifestCondition) => unknown): number => objects.filter(pick).length;
    const totals = status.totals ?? {
      objects: objects.length,
      failed: count(failureOf),
      drifted: count(({ driftDetails }) => driftDetails),
      diffed: count(({ diffDetails }) => diffDetails),
    };
    return { ...slim, status: { ...status, totals, manifestConditions } };
  };
}

let prefersLessMemory = false;

/**
 * Almost all that a roll-up reads is garbage at once. Left to itself, V8 answers that by growing its
 * heap to four times what is in use. The setting lasts for the life of the instance.
 */
function preferLessMemory(): void {
  if (!prefersLessMemory) setFlagsFromString('--optimize-for-size');
  prefersLessMemory = true;
}

/** A value equal to `value`, in which each part that a model has at the same place is that model's. */
function shareParts<T>(value: T, models: readonly unknown[]): T {
  if (typeof value !== 'object' || value === null) return (models.find((model) => model === value) as T) ?? value;
  const alike = models.filter(
    (model): model is Record<string, unknown> =>
      typeof model === 'object' && model !== null && Array.isArray(model) === Array.isArray(value),
  );
  if (alike.length === 0) return value;
  const fields = Object.entries(value).map(([key, field]): [string, unknown] => [
    key,
    shareParts(
      field,
      alike.flatMap((model) => (Object.hasOwn(model, key) ? [model[key]] : [])),
    ),
  ]);
  const same = alike.find(
    (model) =>
      Object.keys(model).length === fields.length &&
      fields.every(([key, field]) => Object.hasOwn(model, key) && model[key] === field),
  );
  return (same ?? (Array.isArray(value) ? fields.map(([, item]) => item) : Object.fromEntries(fields))) as T;
}

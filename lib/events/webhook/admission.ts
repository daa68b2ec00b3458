// Reads an admission review as the change that a watch would have shown, and leaves who wakes to the rules.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { isOwnedBy, type Key, keyText, parseKey } from '../../api/key.ts';
import { Lease, Secret } from '../../api/kinds.ts';
import { groupOf, type Kind, resourceName } from '../../api/object.ts';
import { fieldManagerOf } from '../../api/reconciler.ts';
import { FALLBACK_PERIOD_MS, nextSlot } from '../../core/schedule.ts';
import { ADMISSION_PROBE } from '../../core/settings.ts';
import { type Heartbeat, type Timer, timerFor } from '../../queue/message.ts';
import { type EventSource, keysToReconcile, type Observation } from '../rules.ts';
import { heartbeatOf, reportSchema } from './batch.ts';
import { decodeBody } from './http.ts';

/** On the probe: the version and the resources of the webhook configuration that it was installed with. */
export const PROBE_ANNOTATIONS = { version: 'outrigger.dev/version', watching: 'outrigger.dev/watching' } as const;

/** The API server gives up on a write after 34 s, however slow other webhooks are. */
const COMMITTED_AFTER_MS = 35_000;

const strings = z.record(z.string(), z.string()).optional();
const reviewed = z.looseObject({
  metadata: z.looseObject({
    name: z.string().default(''),
    namespace: z.string().optional(),
    uid: z.string().default(''),
    generation: z.number().optional(),
    deletionTimestamp: z.string().optional(),
    labels: strings,
    annotations: strings,
  }),
});

const reviewSchema = z.object({
  apiVersion: z.literal('admission.k8s.io/v1'),
  kind: z.literal('AdmissionReview'),
  request: z.object({
    uid: z.string().max(128),
    resource: z.object({ group: z.string().default(''), resource: z.string() }),
    subResource: z.string().optional(),
    dryRun: z.boolean().nullish(),
    options: z.object({ fieldManager: z.string().optional() }).nullish(),
    object: reviewed.nullish(),
    oldObject: reviewed.nullish(),
  }),
});

export type Review = z.output<typeof reviewSchema>['request'];
type Reviewed = z.output<typeof reviewed>;

/** Throws a 400. */
export function decodeReview(body: Uint8Array): Review {
  return decodeBody(body, reviewSchema, 'an AdmissionReview of admission.k8s.io/v1').request;
}

export function allowed({ uid }: Review, warnings: string[] = []): object {
  return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: { uid, allowed: true, warnings } };
}

/** A review carries whole objects out of the cluster: so only our own kinds and labelled objects, and no Secret. */
export function isAdmitted({ kind, cause, labelSelector }: EventSource): boolean {
  return resourceName(kind) !== resourceName(Secret) && (cause === 'change' || labelSelector !== undefined);
}

/**
 * Two timers for each key, since the write is not yet stored: one in a second or two, and one for when it must be.
 * Both are on the object's own grid, so that the timers of a burst of writes merge.
 */
export function timersFor(review: Review, sources: readonly EventSource[], now: number): Timer[] {
  if (review.dryRun || changesNothing(review)) return [];
  const woken = sources
    .filter((source) => isAdmitted(source) && isAbout(review, source.kind))
    .flatMap((source) =>
      keysToReconcile(sightOf(source, review.oldObject, 'before'), sightOf(source, review.object, 'after'))
        .filter((key) => parseKey(keyText(key)) && !(source.cause === 'child' && isOwnersWrite(review, key)))
        .map((key) => [keyText(key), { key, cause: source.cause }] as const),
    );
  return [...new Map(woken).values()].flatMap(({ key, cause }) => [
    timerFor(key, cause, nextSlot(key, 1000, now)),
    timerFor(key, cause, nextSlot(key, FALLBACK_PERIOD_MS, now + COMMITTED_AFTER_MS)),
  ]);
}

/** Each sweep touches the probe. That we hear of it shows that the API server still calls us. */
export function heartbeatIn(review: Review, cluster: string): Heartbeat | undefined {
  const { namespace, name, annotations } = review.object?.metadata ?? {};
  if (review.dryRun || !isAbout(review, Lease) || !isDeepStrictEqual({ namespace, name }, ADMISSION_PROBE))
    return undefined;
  const report = reportSchema.safeParse({
    version: annotations?.[PROBE_ANNOTATIONS.version],
    watching: annotations?.[PROBE_ANNOTATIONS.watching]?.split(' '),
  });
  return heartbeatOf(cluster, report.data ?? { watching: [] });
}

function isAbout({ resource }: Review, kind: Kind<unknown>): boolean {
  return resource.group === groupOf(kind) && resource.resource === kind.plural;
}

/** The new object has no `resourceVersion` of its own yet, so each side is given one. */
function sightOf(
  source: EventSource,
  object: Reviewed | null | undefined,
  resourceVersion: string,
): Observation | undefined {
  if (!object || (source.labelSelector && object.metadata.labels?.[source.labelSelector] === undefined))
    return undefined;
  return source.observe({ ...object.metadata, resourceVersion });
}

/** Such a write is reviewed but never stored. To wake for it would make a loop of every reconcile that repeats one. */
function changesNothing({ object, oldObject }: Review): boolean {
  if (!object || !oldObject) return !object && oldObject?.metadata.deletionTimestamp !== undefined;
  const stored = ({ metadata, ...rest }: Reviewed): object => ({
    ...rest,
    metadata: { ...metadata, managedFields: 0 },
  });
  try {
    return isDeepStrictEqual(stored(object), stored(oldObject));
  } catch {
    // Nested too deeply to compare.
    return false;
  }
}

/** The owner sees how its own write ends. If a quota or a policy then refuses it, a wake would bypass the backoff. */
function isOwnersWrite({ object, options, subResource }: Review, owner: Key): boolean {
  // A child's status and finalizers are written by the child's own reconcile, even where both are of one kind.
  if (!object || subResource || object.metadata.deletionTimestamp) return false;
  return options?.fieldManager === fieldManagerOf({ name: owner.reconciler }) && isOwnedBy(object.metadata, owner);
}

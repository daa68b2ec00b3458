import { isStatus } from '../../../api/errors.ts';
import { Namespace } from '../../../api/kinds.ts';
import type { Kube, Selector } from '../../../api/kube.ts';
import type { Kind, Live, LiveMetadata, Ref } from '../../../api/object.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { MetadataWatch } from '../../../kube/watch.ts';

/**
 * The field manager of the real controllers. The stand-ins use it too, so that drift detection
 * treats the fields that they add as the cluster's own.
 */
export const STAND_IN_FIELD_MANAGER = 'kube-controller-manager';

/**
 * With this annotation set to "true" on an object or its namespace, the stand-ins leave the object
 * alone.
 */
const IGNORE_ANNOTATION = 'stand-in.outrigger.dev/ignore';

/** How soon to sync an object again after an error, or while it waits for another object. */
export const RETRY_MS = 1000;

export type BodyOf<K extends Kind<unknown>> = NonNullable<K['body']>;

/** Acts as the controller of one kind. */
export interface StandIn<Body> {
  kind: Kind<Body>;
  selector?: Selector;
  /**
   * Called after each change. It may resolve to a delay in milliseconds, after which it is called
   * again.
   */
  sync(object: Live<Body>): Promise<number | undefined>;
  /** Called once the object has gone. */
  forget?(ref: Ref): Promise<void>;
}

/**
 * Runs a stand-in until `signal` aborts. It syncs one object at a time, so two claims never take
 * the same volume.
 */
export function runStandIn<Body>(cluster: Cluster, standIn: StandIn<Body>, signal: AbortSignal): Promise<void> {
  const kube = cluster.client({ signal });
  const queued = new Set<string>();
  const hasTimer = new Set<string>();
  let lastSync = Promise.resolve();

  const syncOne = async (ref: Ref): Promise<number | undefined> => {
    const object = await kube.get(standIn.kind, ref);
    if (object) return (await isLeftAlone(kube, object.metadata)) ? undefined : standIn.sync(object);
    await standIn.forget?.(ref);
    return undefined;
  };
  const enqueue = (ref: Ref): void => {
    const key = namespacedName(ref);
    if (queued.has(key) || signal.aborted) return;
    queued.add(key);
    lastSync = lastSync.then(async () => {
      queued.delete(key);
      const againMs = await syncOne(ref).catch((error: unknown) => (isStatus(error, 409) ? 50 : RETRY_MS));
      if (againMs === undefined || hasTimer.has(key)) return;
      hasTimer.add(key);
      void sleepUnlessAborted(againMs, signal).then(() => {
        hasTimer.delete(key);
        enqueue(ref);
      });
    });
  };
  return new MetadataWatch<Ref>(cluster, {
    kind: standIn.kind,
    selector: standIn.selector ?? {},
    summarize: ({ namespace, name }) => ({ namespace, name }),
    observe: (before, after) => enqueue((after ?? before) as Ref),
  }).run(signal);
}

export function namespacedName({ namespace = '', name }: Ref): string {
  return `${namespace}/${name}`;
}

/**
 * Whether an object is annotated to be ignored, or has been taken over by a person or a real
 * controller, which shows in their having written its status.
 */
async function isLeftAlone(kube: Kube, metadata: LiveMetadata): Promise<boolean> {
  const { managedFields = [], annotations, namespace } = metadata;
  const writers = managedFields.filter(({ subresource }) => subresource === 'status');
  if (writers.some(({ manager }) => manager !== STAND_IN_FIELD_MANAGER && manager !== 'kube-apiserver')) return true;
  if (annotations?.[IGNORE_ANNOTATION] === 'true') return true;
  if (!namespace) return false;
  return (await kube.get(Namespace, { name: namespace }))?.metadata.annotations?.[IGNORE_ANNOTATION] === 'true';
}

/** Merges into the status, unless the object has changed since it was read. */
export async function patchStatus(
  kube: Kube,
  kind: Kind<unknown>,
  { metadata }: { metadata: LiveMetadata },
  status: object,
): Promise<void> {
  await kube.patch(kind, metadata, { metadata: { resourceVersion: metadata.resourceVersion }, status }, 'status');
}

import { isStatus } from '../../../api/errors.ts';
import { Namespace } from '../../../api/kinds.ts';
import type { Kube, Selector } from '../../../api/kube.ts';
import type { Kind, Live, LiveMetadata, Ref } from '../../../api/object.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { MetadataWatch } from '../../../kube/watch.ts';

/** The real controllers write under this name, so comparisons take what a stand-in adds for the cluster's own work. */
export const STAND_IN_FIELD_MANAGER = 'kube-controller-manager';

/** On an object or its namespace, this leaves the object to whoever wants to play its controller. */
const IGNORE = 'stand-in.outrigger.dev/ignore';

/** How soon to look again at an object that waits for another one. */
export const RETRY_MS = 1000;

export type BodyOf<K extends Kind<unknown>> = NonNullable<K['body']>;

/** Plays the controller of one kind. */
export interface StandIn<Body> {
  kind: Kind<Body>;
  selector?: Selector;
  /** Called after each change. Resolves to the milliseconds after which to call it again in any case, if ever. */
  sync(object: Live<Body>): Promise<number | undefined>;
  /** Called once the object has gone. */
  forget?(ref: Ref): Promise<void>;
}

/** Until `signal` aborts. One object is synced at a time, so that two claims never take the same volume. */
export function runStandIn<Body>(cluster: Cluster, standIn: StandIn<Body>, signal: AbortSignal): Promise<void> {
  const kube = cluster.client({ signal });
  const queued = new Set<string>();
  const timed = new Set<string>();
  let turn = Promise.resolve();

  const visit = async (ref: Ref): Promise<number | undefined> => {
    const object = await kube.get(standIn.kind, ref);
    if (object) return (await isLeftAlone(kube, object.metadata)) ? undefined : standIn.sync(object);
    await standIn.forget?.(ref);
    return undefined;
  };
  const enqueue = (ref: Ref): void => {
    const key = namespacedName(ref);
    if (queued.has(key) || signal.aborted) return;
    queued.add(key);
    turn = turn.then(async () => {
      queued.delete(key);
      const againMs = await visit(ref).catch((error: unknown) => (isStatus(error, 409) ? 50 : RETRY_MS));
      if (againMs === undefined || timed.has(key)) return;
      timed.add(key);
      void sleepUnlessAborted(againMs, signal).then(() => {
        timed.delete(key);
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

/** Whoever has written into an object's status, by hand or as a real controller, has taken the object over. */
async function isLeftAlone(kube: Kube, metadata: LiveMetadata): Promise<boolean> {
  const { managedFields = [], annotations, namespace } = metadata;
  const writers = managedFields.filter(({ subresource }) => subresource === 'status');
  if (writers.some(({ manager }) => manager !== STAND_IN_FIELD_MANAGER && manager !== 'kube-apiserver')) return true;
  if (annotations?.[IGNORE] === 'true') return true;
  if (!namespace) return false;
  return (await kube.get(Namespace, { name: namespace }))?.metadata.annotations?.[IGNORE] === 'true';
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

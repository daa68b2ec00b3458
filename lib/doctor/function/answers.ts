import { findCondition } from '../../api/conditions.ts';
import { ConfigError, isStatus, messageOf } from '../../api/errors.ts';
import type { Ref } from '../../api/object.ts';
import type { Reconciler } from '../../api/reconciler.ts';
import type { Instance } from '../../api/resource.ts';
import { PAUSED_ANNOTATION } from '../../core/status.ts';
import { VERSION } from '../../core/version.ts';
import { listMetadataPages } from '../../kube/client/pages.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { requestFor } from '../../queue/message.ts';
import { requireAccepted, SendError } from '../../queue/outbox.ts';
import { clustersOf } from '../../runtime/clusters.ts';
import type { Environment } from '../../runtime/environment.ts';
import { type Examination, examine } from './examination.ts';
import { launchProbe, type Route, readProbe } from './probe.ts';
import type { Question } from './questions.ts';

interface Asked {
  environment: Environment;
  /** Undefined in the functions that all reconcilers share. */
  reconciler: Reconciler | undefined;
  signal: AbortSignal;
}

/** Why there is no answer: the cluster's credentials could not be had, it refused them, SQS refused, or anything else. */
export interface Failure {
  error: string;
  cause: 'credentials' | 'unauthorized' | 'sqs' | 'other';
}

export type ByCluster<T> = Record<string, { value: T } | Failure>;

export interface Description {
  version: string;
  clusters: string[];
  reconcilers: string[];
  /** A reconciler that cannot read the brake reconciles nothing. */
  brakeError: string | undefined;
}

export interface Whereabouts {
  exists: boolean;
  paused: boolean;
  deadLettered: boolean;
}

type Clusters = { clusters: string[] };

/** More than this at once would hold up the objects that do have a change waiting. */
const ROUSE_LIMIT = 500;

const ANSWERS = {
  async describe(
    _: object,
    { environment: { settings, fleetPause: brake }, reconciler, signal }: Asked,
  ): Promise<Description> {
    return {
      version: VERSION,
      clusters: settings.clusters.map(({ name }) => name),
      reconcilers: settings.reconcilers.map(({ name }) => name),
      brakeError: reconciler && (await brake.recent(signal).then(() => undefined, messageOf)),
    };
  },

  async examine({ clusters }: Clusters, asked: Asked): Promise<ByCluster<Examination>> {
    const { environment, reconciler, signal } = asked;
    // Not the instance's own, which remember credentials, discovery and outages.
    const fresh = clustersOf(environment.settings);
    try {
      return await inEach(clusters, fresh, (cluster) => examine(environment, cluster, reconciler, signal));
    } finally {
      for (const { connection } of fresh.values()) connection.close();
    }
  },

  launchProbe({ clusters, route }: Clusters & { route: Route }, asked: Asked): Promise<ByCluster<string>> {
    const { environment, signal } = asked;
    const { name } = reconcilerOf(asked);
    return inEach(clusters, environment.clusters, (cluster) => launchProbe(environment, cluster, name, route, signal));
  },

  readProbe({ clusters, route }: Clusters & { route: Route }, asked: Asked): Promise<ByCluster<string>> {
    const { name } = reconcilerOf(asked);
    return inEach(clusters, asked.environment.clusters, (cluster) => readProbe(cluster, name, route, asked.signal));
  },

  find({ clusters, object: ref }: Clusters & { object: Ref }, asked: Asked): Promise<ByCluster<Whereabouts>> {
    const { resource } = reconcilerOf(asked);
    return inEach(clusters, asked.environment.clusters, async (cluster) => {
      const object = (await cluster.client({ signal: asked.signal }).get(resource, ref)) as Instance | undefined;
      return {
        exists: object !== undefined,
        paused: object?.metadata.annotations?.[PAUSED_ANNOTATION] === 'true',
        deadLettered: findCondition(object?.status?.conditions, 'Stalled')?.reason === 'DeadLettered',
      };
    });
  },

  /** For the sweep, which may list. Wakes the clusters' objects now, and says of each cluster whether that was all. */
  rouse({ clusters }: Clusters, { environment, signal }: Asked): Promise<ByCluster<boolean>> {
    let room = ROUSE_LIMIT;
    return inEach(clusters, environment.clusters, async (cluster) => {
      for (const { name: reconciler, resource } of environment.settings.reconcilers) {
        for await (const { items } of listMetadataPages(cluster.connection, resource, {}, signal)) {
          const chosen = items.slice(0, room);
          room -= chosen.length;
          const wakes = chosen.map(({ metadata: { namespace = '', name } }) =>
            requestFor({ reconciler, cluster: cluster.name, namespace, name }, 'manual'),
          );
          await requireAccepted(environment.outbox.enqueue(wakes, signal));
          if (chosen.length < items.length) return false;
        }
      }
      return true;
    });
  },
};

export type Answers = typeof ANSWERS;

export function answer(question: Question, asked: Asked): Promise<unknown> {
  if (Object.hasOwn(ANSWERS, question.outrigger)) return ANSWERS[question.outrigger](question as never, asked);
  throw new ConfigError(`Release ${VERSION} cannot answer "${question.outrigger}". Use the command of that release.`);
}

function reconcilerOf({ reconciler }: Asked): Reconciler {
  if (!reconciler) throw new ConfigError("Only a reconciler's function can answer this.");
  return reconciler;
}

async function inEach<T>(
  names: readonly string[],
  clusters: ReadonlyMap<string, Cluster>,
  ask: (cluster: Cluster) => Promise<T>,
): Promise<ByCluster<T>> {
  const entries = names.map(async (name): Promise<[string, ByCluster<T>[string]]> => {
    try {
      const cluster = clusters.get(name);
      if (!cluster) throw new ConfigError(`This function was deployed without the cluster "${name}".`);
      return [name, { value: await ask(cluster) }];
    } catch (error) {
      return [name, { error: messageOf(error), cause: causeOf(error) }];
    }
  });
  return Object.fromEntries(await Promise.all(entries));
}

function causeOf(error: unknown): Failure['cause'] {
  if (error instanceof ConfigError) return 'credentials';
  if (error instanceof SendError) return 'sqs';
  return isStatus(error, 401, 403) ? 'unauthorized' : 'other';
}

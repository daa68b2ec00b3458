// The forwarder is the one long-running process of a deployment, one for each cluster. It watches
// the metadata of the kinds that the reconcilers care about, and sends a reconcile request for each
// change that `../rules.ts` says matters. `pacer` limits the rate of those requests and holds them
// while SQS is down, and `health-server` answers the pod's liveness and readiness probes.
import type { Log } from '../../api/context.ts';
import { resourceName } from '../../api/object.ts';
import type { ReconcilerOutline } from '../../core/outline.ts';
import { VERSION } from '../../core/version.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { sleepUnlessAborted } from '../../kube/sleep.ts';
import { MetadataWatch, type WatchState } from '../../kube/watch.ts';
import { FORMAT_VERSION } from '../../queue/message.ts';
import type { Outbox } from '../../queue/outbox.ts';
import { type EventSource, eventSourcesOf, keysToReconcile, type Observation, References } from '../rules.ts';
import { Pacer } from './pacer.ts';

export interface ForwarderOptions {
  cluster: Cluster;
  hub: string;
  reconcilers: readonly ReconcilerOutline[];
  /** Sends to SQS directly, or through the webhook. */
  outbox: Pick<Outbox, 'enqueue' | 'heartbeat'>;
  log: Log;
  /** @default 60_000 */
  heartbeatEveryMs?: number;
  /** The least time between two reconcile requests for one object. @default 1000 */
  paceMs?: number;
  /** See `WatchOptions`. */
  renewSeconds?: number;
}

export interface ForwarderHealth {
  /** Whether every watch is open or waits for its CRD, and the latest send was accepted. */
  ready: boolean;
  watches: ({ resource: string } & WatchState)[];
  /** How many objects have a reconcile request that SQS has yet to accept. */
  pending: number;
  sendError: string | undefined;
}

/** How long to keep sending after being told to stop. Kubernetes gives a pod 30 s by default. */
const DRAIN_MS = 10_000;

/**
 * Watches one cluster and sends the keys of what changed. It keeps nothing on disk. Instead each
 * start requests a reconcile of every object, which covers whatever happened while it was not
 * running.
 */
export class Forwarder {
  readonly #options: ForwarderOptions;
  readonly #pacer: Pacer;
  /** `tried` resolves when a watch first reports its state, whether or not it could be opened. */
  readonly #watches: { source: EventSource; watch: MetadataWatch<Observation>; tried: Promise<void> }[];
  #heartbeatError: string | undefined;

  constructor(options: ForwarderOptions) {
    const { cluster, hub, reconcilers, log, paceMs, renewSeconds } = options;
    this.#options = options;
    this.#pacer = new Pacer(async (requests) => {
      const refusals = await options.outbox.enqueue(requests);
      const refusal = refusals.find(Boolean);
      if (refusal && refusal !== this.#pacer.refusal)
        log.warn('Keys stay pending until SQS accepts them', { detail: refusal });
      return refusals;
    }, paceMs);
    const references = new References();
    this.#watches = eventSourcesOf(reconcilers, { cluster: cluster.name, hub }).map((source) => {
      const tried = Promise.withResolvers<void>();
      const watch = new MetadataWatch(cluster, {
        kind: source.kind,
        selector: { labelSelector: source.labelSelector },
        renewSeconds,
        summarize: source.observe,
        observe: (before, after) => {
          for (const key of [...keysToReconcile(before, after), ...references.observe(before, after)])
            this.#pacer.touch(key, source.cause);
        },
        onState: (state) => {
          tried.resolve();
          const resource = resourceName(source.kind);
          if (state.phase === 'failing') log.warn('A watch is failing', { resource, detail: state.error });
          else log.info(state.phase === 'absent' ? 'Waiting for a CRD' : 'Watching', { resource });
        },
      });
      return { source, watch, tried: tried.promise };
    });
  }

  health(): ForwarderHealth {
    const sendError = this.#pacer.refusal ?? this.#heartbeatError;
    const watches = this.#watches.map(({ source, watch }) => ({ resource: resourceName(source.kind), ...watch.state }));
    return { ready: this.#isWatching() && !sendError, watches, pending: this.#pacer.pending, sendError };
  }

  /**
   * Runs until `signal` aborts, then sends what is pending. Resolves to the number of keys that it
   * could not send.
   */
  async run(signal: AbortSignal): Promise<number> {
    const start = (cause: EventSource['cause']): { running: Promise<void>; tried: Promise<void> }[] =>
      this.#watches
        .filter(({ source }) => source.cause === cause)
        .map(({ watch, tried }) => ({ running: watch.run(signal), tried }));

    // The children's watches start first. Otherwise a child that was deleted after its owner's first
    // reconcile, but before the children were listed, would never be noticed.
    const children = start('child');
    await Promise.all(children.map(({ running, tried }) => Promise.race([running, tried])));
    const watching = [...children, ...start('change')].map(({ running }) => running);
    await Promise.all([...watching, this.#sendHeartbeats(signal)]);
    return this.#pacer.drain(DRAIN_MS);
  }

  #isWatching(): boolean {
    return this.#watches.every(({ watch }) => watch.state.phase === 'watching' || watch.state.phase === 'absent');
  }

  /** None is sent while a watch is down, so that a forwarder that misses changes raises the alarm too. */
  async #sendHeartbeats(signal: AbortSignal): Promise<void> {
    const { cluster, reconcilers, outbox, heartbeatEveryMs = 60_000 } = this.#options;
    while (!signal.aborted) {
      let sent = false;
      if (this.#isWatching() && reconcilers[0]) {
        const watching = this.health().watches.flatMap(({ phase, resource }) => (phase === 'watching' ? resource : []));
        const heartbeat = {
          v: FORMAT_VERSION,
          type: 'heartbeat',
          cluster: cluster.name,
          version: VERSION,
          watching,
        } as const;
        [this.#heartbeatError] = await outbox.heartbeat(reconcilers[0].name, heartbeat, signal);
        sent = !this.#heartbeatError;
      }
      await sleepUnlessAborted(sent ? heartbeatEveryMs : Math.min(heartbeatEveryMs, 1000), signal);
    }
  }
}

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
  /** SQS itself, or anything that answers for it. */
  outbox: Pick<Outbox, 'enqueue' | 'heartbeat'>;
  log: Log;
  /** @default 60_000 */
  heartbeatEveryMs?: number;
  /** See `WatchOptions`. */
  renewSeconds?: number;
}

export interface ForwarderHealth {
  /** Every watch is open or its kind is not served, and SQS took the latest send. */
  ready: boolean;
  watches: ({ resource: string } & WatchState)[];
  pending: number;
  sendError: string | undefined;
}

/** Within the 30 s that Kubernetes gives a pod to stop. */
const DRAIN_MS = 10_000;

/**
 * Watches one cluster and sends the keys of what changed. It keeps nothing on disk: each start wakes every object
 * once, which covers whatever happened while it was away.
 */
export class Forwarder {
  readonly #options: ForwarderOptions;
  readonly #pacer: Pacer;
  readonly #watches: { source: EventSource; watch: MetadataWatch<Observation>; tried: Promise<void> }[];
  #heartbeatError: string | undefined;

  constructor(options: ForwarderOptions) {
    const { cluster, hub, reconcilers, log, renewSeconds } = options;
    this.#options = options;
    this.#pacer = new Pacer(async (wakes) => {
      const refusals = await options.outbox.enqueue(wakes);
      const refusal = refusals.find(Boolean);
      if (refusal && refusal !== this.#pacer.refusal)
        log.warn('Keys stay pending until SQS accepts them', { detail: refusal });
      return refusals;
    });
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

  /** Runs until `signal` aborts, then sends what is pending. Resolves to the number of keys that it could not send. */
  async run(signal: AbortSignal): Promise<number> {
    const start = (cause: EventSource['cause']): { running: Promise<void>; tried: Promise<void> }[] =>
      this.#watches
        .filter(({ source }) => source.cause === cause)
        .map(({ watch, tried }) => ({ running: watch.run(signal), tried }));

    // Children first. One deleted after its owner's first reconcile, but before its own list, would wake nobody.
    const children = start('child');
    await Promise.all(children.map(({ running, tried }) => Promise.race([running, tried])));
    await Promise.all([...[...children, ...start('change')].map(({ running }) => running), this.#beat(signal)]);
    return this.#pacer.drain(DRAIN_MS);
  }

  #isWatching(): boolean {
    return this.#watches.every(({ watch }) => watch.state.phase === 'watching' || watch.state.phase === 'absent');
  }

  /** Silent while any watch is down, so that a blind forwarder raises the same alarm as a dead one. */
  async #beat(signal: AbortSignal): Promise<void> {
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

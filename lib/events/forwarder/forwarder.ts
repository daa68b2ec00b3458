// The forwarder is the one long-running process of a deployment, one for each cluster. It watches
// the metadata of the kinds that the reconcilers care about, and sends a reconcile request for each
// change that `../rules.ts` says matters. `pacer` limits the rate of those requests and holds them
// while SQS is down, `intake` lets real changes go first, and `health-server` answers the pod's
// liveness and readiness probes.
import type { Log } from '../../api/context.ts';
import { messageOf } from '../../api/errors.ts';
import { resourceName } from '../../api/object.ts';
import { selectorText } from '../../api/values/labels.ts';
import type { ReconcilerOutline } from '../../core/outline.ts';
import { hasFinalizerOf, isSelected } from '../../core/selection.ts';
import { VERSION } from '../../core/version.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { listIfServed } from '../../kube/reconciled-keys.ts';
import { sleepUnlessAborted } from '../../kube/sleep.ts';
import { MetadataWatch, type WatchState } from '../../kube/watch.ts';
import type { LoadReader, QueueLoad } from '../../queue/load.ts';
import { FORMAT_VERSION } from '../../queue/message.ts';
import type { Outbox, Refusals } from '../../queue/outbox.ts';
import { References } from '../references.ts';
import { type EventSource, eventSourcesOf, keysToReconcile, type Observation } from '../rules.ts';
import { Pacer } from './pacer.ts';

export interface ForwarderOptions {
  cluster: Cluster;
  hub: string;
  reconcilers: readonly ReconcilerOutline[];
  /** Sends to SQS directly, or through the webhook. */
  outbox: Pick<Outbox, 'enqueue' | 'heartbeat'>;
  /** Without it, as through the webhook, a flood of changes is not held back. */
  readLoad?: LoadReader | undefined;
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
const MAX_LIST_BACKOFF_MS = 30_000;
const REPEAT_WARNING_MS = 60_000;

/**
 * Watches one cluster and sends the keys of what changed. It keeps nothing on disk. Instead each
 * start requests a reconcile of every object, which covers whatever happened while it was not
 * running. Those requests are background work, except for objects that seem to have changed.
 */
export class Forwarder {
  readonly #options: ForwarderOptions;
  readonly #pacer: Pacer;
  /** `tried` resolves when a watch first reports its state, whether or not it could be opened. */
  readonly #watches: { source: EventSource; watch: MetadataWatch<Observation>; tried: Promise<void> }[];
  #heartbeatError: string | undefined;
  /** The warnings of the last minute, and when each was logged. */
  readonly #warnedAt = new Map<string, number>();

  constructor(options: ForwarderOptions) {
    const { cluster, hub, reconcilers, log, paceMs, renewSeconds } = options;
    this.#options = options;
    this.#pacer = new Pacer(
      async (requests) => {
        const refusals = await options.outbox.enqueue(requests);
        this.#logRefusals('Keys stay pending until SQS accepts them', refusals);
        return refusals;
      },
      paceMs,
      (reconciler) => this.#readLoad(reconciler),
    );
    const references = new References();
    this.#watches = eventSourcesOf(reconcilers, { cluster: cluster.name, hub }).map((source) => {
      const tried = Promise.withResolvers<void>();
      let isFirstList = true;
      const watch = new MetadataWatch(cluster, {
        kind: source.kind,
        selector: { labelSelector: selectorText(source.select.labels) },
        renewSeconds,
        summarize: source.observe,
        observe: (before, after) => {
          const details = isFirstList
            ? { background: !before && !after?.seemsDue }
            : { child: (after ?? before)?.child };
          for (const key of [...keysToReconcile(before, after), ...references.observe(before, after)])
            this.#pacer.touch(key, source.cause, details);
        },
        onListed: () => {
          isFirstList = false;
        },
        onState: (state) => {
          tried.resolve();
          // The objects of a CRD that comes later are new.
          if (state.phase === 'absent') isFirstList = false;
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

    const firstTries = (started: ReturnType<typeof start>): Promise<unknown> =>
      Promise.all(started.map(({ running, tried }) => Promise.race([running, tried])));

    // The children's watches start first. Otherwise a child that was deleted after its owner's first
    // reconcile, but before the children were listed, would never be noticed.
    const children = start('child');
    await firstTries(children);
    const own = start('change');
    const releases = firstTries(own).then(() =>
      Promise.all(this.#options.reconcilers.map((outline) => this.#findDeselected(outline, signal))),
    );
    await Promise.all([...[...children, ...own].map(({ running }) => running), releases, this.#sendHeartbeats(signal)]);
    return this.#pacer.drain(DRAIN_MS);
  }

  /**
   * An object may have lost a controller's labels while no forwarder was running. The watch, which
   * filters by those labels, will never show it, so one list of the whole kind looks for its finalizer. That
   * list must follow the watch's own, or an object could lose the labels between the two.
   */
  async #findDeselected({ name, resource, controller }: ReconcilerOutline, signal: AbortSignal): Promise<void> {
    const { cluster, log } = this.#options;
    if (!controller?.finalizes || !controller.select.labels) return;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        for await (const page of listIfServed(cluster, resource, undefined, signal)) {
          for (const metadata of page) {
            if (isSelected(controller.select, metadata) || !hasFinalizerOf(name, metadata)) continue;
            const key = {
              reconciler: name,
              cluster: cluster.name,
              namespace: metadata.namespace ?? '',
              name: metadata.name,
            };
            this.#pacer.touch(key, 'change');
          }
        }
        return;
      } catch (error) {
        if (failures === 0 && !signal.aborted)
          log.warn('A list failed', { resource: resourceName(resource), detail: messageOf(error) });
        await sleepUnlessAborted(Math.min(100 * 2 ** failures, MAX_LIST_BACKOFF_MS), signal);
      }
    }
  }

  async #readLoad(reconciler: string): Promise<QueueLoad | undefined> {
    try {
      return await this.#options.readLoad?.(reconciler);
    } catch (error) {
      this.#logRefusals("Floods are not held back, since a queue's length cannot be read", [messageOf(error)]);
      return undefined;
    }
  }

  /** Logs every distinct refusal, and repeats one that lasts once a minute. */
  #logRefusals(message: string, refusals: Refusals): void {
    const now = Date.now();
    for (const [warning, at] of this.#warnedAt) if (now - at >= REPEAT_WARNING_MS) this.#warnedAt.delete(warning);
    for (const detail of refusals) {
      if (!detail || this.#warnedAt.has(message + detail)) continue;
      this.#warnedAt.set(message + detail, now);
      this.#options.log.warn(message, { detail });
    }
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
        if (!signal.aborted) this.#logRefusals('A heartbeat was refused', [this.#heartbeatError]);
      }
      await sleepUnlessAborted(sent ? heartbeatEveryMs : Math.min(heartbeatEveryMs, 1000), signal);
    }
  }
}

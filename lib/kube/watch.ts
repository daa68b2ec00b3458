import { ApiError, isStatus, messageOf } from '../api/errors.ts';
import type { Selector } from '../api/kube.ts';
import type { Kind, LiveMetadata } from '../api/object.ts';
import type { Status } from './client/connection.ts';
import { listMetadataPages } from './client/pages.ts';
import { collectionPath } from './client/paths.ts';
import type { Cluster } from './cluster.ts';
import { sleepUnlessAborted } from './sleep.ts';

export type WatchState =
  | { phase: 'starting' | 'watching' }
  /** The cluster does not serve the kind. Its CRD may come later. */
  | { phase: 'absent' }
  | { phase: 'failing'; error: string };

export interface WatchOptions<Summary> {
  kind: Kind<unknown>;
  selector?: Selector;
  /** What to remember of each object. Keep it small: there is one for every object in the cluster. */
  summarize(metadata: LiveMetadata): Summary;
  /** Called for every sighting, changed or not. `before` is undefined for a new object, `after` for a deleted one. */
  observe(before: Summary | undefined, after: Summary | undefined): void;
  onState?(state: WatchState): void;
  /** The server is asked to end each watch after this long. One that outlives it has stalled. @default 60 */
  renewSeconds?: number | undefined;
}

type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: { metadata: LiveMetadata } }
  | { type: 'ERROR'; object: Status };

const MAX_PAUSE_MS = 5000;

/**
 * Follows the metadata of a kind until it is stopped. After any trouble it lists again and compares with what it
 * remembers, so every object's latest state is observed, deletions included, though states in between may not be.
 */
export class MetadataWatch<Summary> {
  readonly #cluster: Cluster;
  readonly #options: WatchOptions<Summary>;
  #known = new Map<string, Summary>();
  #state: WatchState = { phase: 'starting' };

  constructor(cluster: Cluster, options: WatchOptions<Summary>) {
    this.#cluster = cluster;
    this.#options = options;
  }

  get state(): WatchState {
    return this.#state;
  }

  /** Resolves only after `signal` aborts, and never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        let version = await this.#list(signal);
        while (!signal.aborted) {
          const openedAt = Date.now();
          version = await this.#watch(version, signal);
          failures = 0;
          // A proxy that closes every watch at once must not make us spin.
          await sleepUnlessAborted(Math.max(0, openedAt + 250 - Date.now()), signal);
        }
      } catch (error) {
        if (signal.aborted) return;
        if (await this.#cluster.provesUnserved(error, this.#options.kind, signal)) {
          this.#forgetAllBut(new Set());
          this.#enter({ phase: 'absent' });
        } else if (!isStatus(error, 410) || failures > 1) {
          // A 410 is routine: the history that we asked for has been compacted.
          this.#enter({ phase: 'failing', error: messageOf(error) });
        }
        const backoff = Math.min(100 * 2 ** failures, MAX_PAUSE_MS) * (1 - Math.random() / 4);
        await sleepUnlessAborted(Math.max(backoff, (error instanceof ApiError && error.retryAfterMs) || 0), signal);
      }
    }
  }

  async #list(signal: AbortSignal): Promise<string> {
    const { kind, selector = {} } = this.#options;
    const listed = new Set<string>();
    let version = '';
    for await (const page of listMetadataPages(this.#cluster.connection, kind, selector, signal)) {
      version = page.metadata.resourceVersion;
      for (const { metadata } of page.items) listed.add(this.#see(metadata));
    }
    this.#forgetAllBut(listed);
    return version;
  }

  /** Returns the version to go on from, once the server has ended the watch in good order. */
  #watch(from: string, signal: AbortSignal): Promise<string> {
    const { kind, selector, renewSeconds = 60 } = this.#options;
    const request = {
      path: collectionPath(kind, selector?.namespace),
      query: {
        watch: 'true',
        allowWatchBookmarks: 'true',
        resourceVersion: from,
        timeoutSeconds: String(renewSeconds),
        labelSelector: selector?.labelSelector,
      },
      headers: { accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1' },
      // Bookmarks are not promised, so silence proves nothing. A watch that the server fails to end does.
      timeoutMs: renewSeconds * 1000 + Math.max(2000, renewSeconds * 250),
      signal,
    };
    return this.#cluster.connection.send(request, async (response) => {
      this.#enter({ phase: 'watching' });
      let version = from;
      let partial = '';
      for await (const chunk of response.setEncoding('utf8')) {
        const lines = `${partial}${chunk}`.split('\n');
        partial = lines.pop() ?? '';
        for (const line of lines.filter(Boolean)) version = this.#handle(JSON.parse(line));
      }
      return version;
    });
  }

  #handle({ type, object }: WatchEvent): string {
    if (type === 'ERROR') throw new ApiError(object.message ?? 'The watch failed.', { status: object.code ?? 500 });
    if (type === 'DELETED') this.#forget(idOf(object.metadata));
    else if (type !== 'BOOKMARK') this.#see(object.metadata);
    return object.metadata.resourceVersion;
  }

  #see(metadata: LiveMetadata): string {
    const id = idOf(metadata);
    const before = this.#known.get(id);
    const after = this.#options.summarize(metadata);
    this.#known.set(id, after);
    this.#options.observe(before, after);
    return id;
  }

  #forget(id: string): void {
    const before = this.#known.get(id);
    if (this.#known.delete(id)) this.#options.observe(before, undefined);
  }

  #forgetAllBut(present: Set<string>): void {
    for (const id of this.#known.keys()) if (!present.has(id)) this.#forget(id);
  }

  #enter(state: WatchState): void {
    if (JSON.stringify(state) === JSON.stringify(this.#state)) return;
    this.#state = state;
    this.#options.onState?.(state);
  }
}

function idOf({ namespace = '', name }: LiveMetadata): string {
  return `${namespace}/${name}`;
}

import { ConfigError, messageOf } from '../../api/errors.ts';
import { oneLine } from '../../api/values/text.ts';
import type { Heartbeat, Message, ReconcileRequest } from '../../queue/message.ts';
import type { Refusals } from '../../queue/outbox.ts';
import { SIGNATURE_HEADER, signatureOf } from './token.ts';

/** Longer than the webhook's function may run, so that we get its answer even when it times out. */
const TIMEOUT_MS = 12_000;

/** The URL of one of the webhook's routes. Throws unless it is safe to send a credential to `base`. */
export function routeOf(base: string, route: string): string {
  const url = URL.parse(base.trim());
  if (url?.protocol !== 'https:' || url.search || url.hash || url.username || url.password)
    throw new ConfigError("The webhook's URL must look like https://host/, with no query and no password.");
  return `${url.origin}${url.pathname.replace(/\/+$/, '')}/${route}`;
}

/**
 * Stands in for the `Outbox` of a forwarder with no AWS identity, by posting signed batches to the
 * webhook.
 */
export class WebhookSender {
  readonly #url: string;
  readonly #token: () => string;

  /** `token` is called for each batch, so that a rotation needs no restart. */
  constructor(url: string, token: () => string) {
    this.#url = routeOf(url, 'events');
    this.#token = token;
  }

  enqueue(requests: readonly ReconcileRequest[], signal?: AbortSignal): Promise<Refusals> {
    return this.#post(requests, signal);
  }

  /** The reconciler is ignored, because the webhook chooses the queue. */
  heartbeat(_reconciler: string, heartbeat: Heartbeat, signal?: AbortSignal): Promise<Refusals> {
    return this.#post([heartbeat], signal);
  }

  /**
   * A message counts as sent only if the response says so of that very message, because any proxy on
   * the way can answer 200. Never rejects.
   */
  async #post(messages: readonly Message[], signal: AbortSignal | undefined): Promise<Refusals> {
    const body = JSON.stringify({ messages });
    try {
      const signature = signatureOf(this.#token(), Math.floor(Date.now() / 1000), body);
      const response = await fetch(this.#url, {
        method: 'POST',
        headers: { 'content-type': 'application/json', [SIGNATURE_HEADER]: signature },
        body,
        redirect: 'error',
        signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
      });
      const answer = (await response.json().catch(() => null)) as { results?: unknown; error?: unknown } | null;
      const results = Array.isArray(answer?.results) && answer.results.length === messages.length ? answer.results : [];
      return messages.map((_, index) => {
        if (results[index]?.queued === true) return undefined;
        const error = results[index]?.error ?? answer?.error;
        const why = typeof error === 'string' ? oneLine(error, 500) : 'it did not say that the message is queued.';
        return `${this.#url} answered ${response.status}: ${why}`;
      });
    } catch (error) {
      return messages.map(() => `Could not post to ${this.#url}: ${messageOf(error)}`);
    }
  }
}

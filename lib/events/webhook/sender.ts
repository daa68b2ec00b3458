import { ConfigError, messageOf } from '../../api/errors.ts';
import { oneLine } from '../../api/values/text.ts';
import type { Heartbeat, Message, ReconcileRequest } from '../../queue/message.ts';
import type { Refusals } from '../../queue/outbox.ts';
import { SIGNATURE_HEADER, signatureOf } from './token.ts';

/** Longer than the function may run, so that its own answer comes first. */
const TIMEOUT_MS = 12_000;

/** The address of one of the webhook's routes. Throws unless `base` is fit to be sent a credential. */
export function routeOf(base: string, route: string): string {
  const url = URL.parse(base.trim());
  if (url?.protocol !== 'https:' || url.search || url.hash || url.username || url.password)
    throw new ConfigError("The webhook's URL must look like https://host/, with no query and no password.");
  return `${url.origin}${url.pathname.replace(/\/+$/, '')}/${route}`;
}

/** The forwarder's way to the queues from a cluster with no AWS identity: signed batches, to the webhook. */
export class WebhookSender {
  readonly #url: string;
  readonly #token: () => string;

  /** `token` is asked for each batch, so that a rotation needs no restart. */
  constructor(url: string, token: () => string) {
    this.#url = routeOf(url, 'events');
    this.#token = token;
  }

  enqueue(wakes: readonly ReconcileRequest[], signal?: AbortSignal): Promise<Refusals> {
    return this.#post(wakes, signal);
  }

  /** The webhook chooses the queue. */
  heartbeat(_reconciler: string, heartbeat: Heartbeat, signal?: AbortSignal): Promise<Refusals> {
    return this.#post([heartbeat], signal);
  }

  /** A message counts as sent only if the answer says so of that very message: any proxy can say 200. Never rejects. */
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

// The webhook turns HTTP requests into reconcile requests. It reaches no cluster, and knows only the
// settings, the secrets and the queues.
//
// This file has its three routes. `/events` takes a signed `batch` from a forwarder, whose side of
// that is `sender`. `/admission` takes an API server's `admission` review. `/wake` takes one
// object's name from any other system. `authenticate` checks a caller's `token` against the
// cluster's secrets in the `keyring`, and `http` has the request and response types.
import type { Log } from '../../api/context.ts';
import { messageOf } from '../../api/errors.ts';
import { type Key, keyText, parseKey } from '../../api/key.ts';
import { fitsScope } from '../../core/key.ts';
import { outlinesNamed, type ReconcilerOutline, takesName } from '../../core/outline.ts';
import type { Settings } from '../../core/settings.ts';
import { type Heartbeat, type ReconcileRequest, requestFor } from '../../queue/message.ts';
import type { Outbox, Refusals } from '../../queue/outbox.ts';
import { couldRequest, type EventSource, eventSourcesOf } from '../rules.ts';
import { allowReview, decodeReview, heartbeatIn, timersFor } from './admission.ts';
import { type AuthContext, authenticateBySignature, authenticateByToken } from './authenticate.ts';
import { decodeBatch } from './batch.ts';
import { HttpError, type WebhookRequest, type WebhookResponse } from './http.ts';

export interface Webhook extends AuthContext {
  settings: Settings;
  outbox: Outbox;
  log: Log;
}

/** A request whose credential has been checked. */
interface AuthenticatedRequest {
  cluster: string;
  /** The segments of the path that follow the route's name. */
  segments: string[];
  body: Uint8Array;
  signal: AbortSignal | undefined;
}

interface Route {
  limitKiB: number;
  authenticate(webhook: Webhook, request: WebhookRequest, segments: string[]): Promise<string>;
  serve(webhook: Webhook, call: AuthenticatedRequest): Promise<WebhookResponse>;
}

const ROUTES: Record<string, Route> = {
  events: { limitKiB: 256, authenticate: authenticateBySignature, serve: serveBatch },
  // A review holds an object twice, and etcd takes objects of 1.5 MiB.
  admission: {
    limitKiB: 4096,
    authenticate: (webhook, _, [token = '']) => authenticateByToken(webhook, token, 'admission'),
    serve: serveReview,
  },
  wake: {
    limitKiB: 1024,
    authenticate: (webhook, { headers, query }) =>
      authenticateByToken(
        webhook,
        /^bearer +(\S+)/i.exec(headers.authorization ?? '')?.[1] ?? query.get('token') ?? '',
        'wake',
      ),
    serve: serveWake,
  },
};

/** What the caller is told. SQS's own error may name the account and its roles, so it is only logged. */
const NOT_QUEUED = 'SQS did not take the message. Send it again.';

/**
 * Answers one request, and never rejects. It writes one log line, with nothing from the request in
 * it but the route's name and the authenticated cluster, since a path or a body may hold a secret.
 */
export async function handleRequest(
  webhook: Webhook,
  request: WebhookRequest,
  signal?: AbortSignal,
): Promise<WebhookResponse> {
  const [name = '', ...segments] = request.path.split('/').filter(Boolean);
  const route = Object.hasOwn(ROUTES, name) ? ROUTES[name] : undefined;
  let cluster: string | undefined;
  let result: WebhookResponse;
  try {
    if (!route) throw new HttpError(404, 'Post to /events, /admission/TOKEN or /wake/KIND/NAMESPACE/NAME.');
    if (request.method !== 'POST') throw new HttpError(405, 'Use POST.');
    if (request.body.length > route.limitKiB * 1024)
      throw new HttpError(413, `The body has ${request.body.length} bytes. Send at most ${route.limitKiB} KiB.`);
    cluster = await route.authenticate(webhook, request, segments);
    result = await route.serve(webhook, { cluster, segments, body: request.body, signal });
  } catch (error) {
    result =
      error instanceof HttpError
        ? { status: error.status, body: { error: error.message } }
        : {
            status: 503,
            body: { error: "The webhook cannot check credentials just now. Try again, or see the function's log." },
            internalError: messageOf(error),
          };
  }
  const { status, internalError } = result;
  const level = internalError ? 'error' : status >= 400 ? 'warn' : 'info';
  webhook.log[level]('Answered', { route: route && name, cluster, status, detail: internalError });
  return result;
}

/** A message that the cluster may not send is refused alone, and the rest of its batch is queued. */
async function serveBatch(webhook: Webhook, { cluster, body, signal }: AuthenticatedRequest): Promise<WebhookResponse> {
  const messages = decodeBatch(body, cluster);
  const { reconcilers, hub } = webhook.settings;
  const requests = messages.filter(
    (message): message is ReconcileRequest =>
      message.type === 'wake' && couldRequest(reconcilers, { cluster, hub }, message),
  );
  const heartbeats = messages.filter((message) => message.type === 'heartbeat');
  const refusals = await Promise.all([
    webhook.outbox.enqueue(requests, signal),
    ...heartbeats.map((heartbeat) => sendHeartbeat(webhook, heartbeat, signal)),
  ]).then((answers) => answers.flat());

  const sent = [...requests, ...heartbeats];
  const results = messages.map((message) => {
    if (message.type === 'wake' && !sent.includes(message)) {
      const error = `${cluster} may not wake ${keyText(message)}. Apply \`outrigger manifests\` to it again.`;
      return { queued: false, error };
    }
    return refusals[sent.indexOf(message)] ? { queued: false, error: NOT_QUEUED } : { queued: true };
  });
  const internalError = refusals.find(Boolean);
  const someForbidden = sent.length < messages.length;
  return { status: internalError ? 503 : someForbidden ? 403 : 200, body: { results }, internalError };
}

/** The write is allowed even if nothing could be queued: Outrigger must never block a cluster. */
async function serveReview(
  webhook: Webhook,
  { cluster, body, signal }: AuthenticatedRequest,
): Promise<WebhookResponse> {
  const review = decodeReview(body);
  const now = webhook.now();
  const heartbeat = heartbeatIn(review, cluster);
  const refusals = heartbeat
    ? await sendHeartbeat(webhook, heartbeat, signal)
    : await webhook.outbox.delay(timersFor(review, sourcesIn(webhook, cluster), now), now, signal);
  const internalError = refusals.find(Boolean);
  const warnings = internalError ? ['Outrigger could not queue this change. Its next sweep will find it.'] : [];
  return { status: 200, body: allowReview(review, warnings), internalError };
}

async function serveWake(
  { settings, outbox }: Webhook,
  { cluster, segments, signal }: AuthenticatedRequest,
): Promise<WebhookResponse> {
  const key = keyInPath(segments, cluster, settings.reconcilers);
  const [internalError] = await outbox.enqueue([requestFor(key, 'manual')], signal);
  return internalError
    ? { status: 503, body: { error: NOT_QUEUED }, internalError }
    : { status: 200, body: { queued: key } };
}

function sourcesIn({ settings }: Webhook, cluster: string): EventSource[] {
  return eventSourcesOf(settings.reconcilers, { cluster, hub: settings.hub });
}

/** Heartbeats always go to the first reconciler's queue. */
function sendHeartbeat({ settings, outbox }: Webhook, heartbeat: Heartbeat, signal?: AbortSignal): Promise<Refusals> {
  return outbox.heartbeat(settings.reconcilers[0]?.name ?? '', heartbeat, signal);
}

/**
 * The object in `cluster` that `KIND/NAMESPACE/NAME` names, or `KIND/NAME` if it has no namespace. It is named in the path because a caller
 * such as a Git host sends a body of its own.
 */
function keyInPath(segments: readonly string[], cluster: string, outlines: readonly ReconcilerOutline[]): Key {
  const [kind = '', ...path] = segments;
  const [outline, another] = outlinesNamed(outlines, kind);
  const isClusterScoped = outline?.resource.namespaced === false;
  if (path.length !== (isClusterScoped ? 1 : 2)) {
    throw new HttpError(400, `Name the object in the path: /wake/KIND/${isClusterScoped ? '' : 'NAMESPACE/'}NAME.`);
  }
  if (!outline) {
    const kinds = new Set(outlines.map(({ resource }) => resource.kind));
    throw new HttpError(400, `This deployment reconciles no such kind. Choose one of: ${[...kinds].join(', ')}.`);
  }
  if (another?.controller) {
    throw new HttpError(400, `Several controllers serve this kind. Put one's name for it, such as ${another.name}.`);
  }
  const key = parseKey(`${outline.name}/${cluster}/${isClusterScoped ? '/' : ''}${path.join('/')}`);
  if (key && fitsScope(key, outline.resource) && takesName(outline, key.name)) return key;
  throw new HttpError(400, 'The namespace and the name must be lower-case letters, digits, dashes and dots.');
}

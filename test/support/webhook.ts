import { onTestFinished } from 'vitest';
import * as z from 'zod';
import { ConfigMap, defineReconciler, defineResource, ready, Secret, Service } from '../../lib/api/index.ts';
import { handleRequest } from '../../lib/events/webhook/endpoint.ts';
import { fromUrlEvent, toUrlResult } from '../../lib/events/webhook/http.ts';
import { Keyring } from '../../lib/events/webhook/keyring.ts';
import { signatureOf, tokenOf } from '../../lib/events/webhook/token.ts';
import { EmbeddedSecrets } from '../../lib/local/aws/secrets.ts';
import { FunctionUrl } from '../../lib/local/webhook/function-url.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { Secrets } from '../../lib/secrets/secrets.ts';
import { startQueues } from './aws/queues.ts';

export const Site = defineResource({ apiVersion: 'example.com/v1', kind: 'Site', spec: z.object({}) });
export const site = defineReconciler(Site, {
  tracks: [ConfigMap, Secret, Site],
  watches: [
    { kind: Service, label: 'example.com/site' },
    { kind: ConfigMap, annotation: 'example.com/site' },
  ],
  reconcile: () => ready(),
});

/** The webhook in this process, on the embedded SQS and Secrets Manager, with a clock that can be moved. */
export async function startWebhook(reconcilers = [site], settings = {}) {
  const clusters = [{ name: 'hub' }, { name: 'edge' }, { name: 'other' }, { name: 'bare' }];
  const queues = await startQueues(reconcilers, { clusters, webhook: { secretPrefix: 'test/' }, ...settings });
  const { secretPrefix } = queues.settings.webhook;
  const secrets = new EmbeddedSecrets();
  await secrets.listen();
  onTestFinished(async () => {
    secrets[Symbol.dispose]();
    await queues[Symbol.asyncDispose]();
  });
  for (const cluster of ['hub', 'edge', 'other', 'retired']) secrets.put(`${secretPrefix}${cluster}`);

  const clock = { aheadMs: 0 };
  const logged = [];
  const record = (message, fields) => logged.push({ message, ...fields });
  const base = { settings: queues.settings, now: () => Date.now() + clock.aheadMs };
  const webhook = {
    ...base,
    keyring: new Keyring(new Secrets({ endpoint: secrets.endpoint, region: 'us-east-1' }), base),
    outbox: new Outbox(queues.sqs, queues.settings.name),
    log: { debug: record, info: record, warn: record, error: record },
  };
  const token = (use, cluster = 'edge') => tokenOf(secrets.current(`${secretPrefix}${cluster}`) ?? '', cluster, use);
  const bytes = (body) =>
    body instanceof Uint8Array ? body : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  const post = (target, body = '', headers = {}, method = 'POST') => {
    const [path, query] = target.split('?');
    return handleRequest(webhook, { method, path, query: new URLSearchParams(query), headers, body: bytes(body) });
  };
  return {
    ...queues,
    webhook,
    secrets,
    clock,
    logged,
    token,
    post,
    signed: (body, key = token('forwarder'), ageSeconds = 0) =>
      post('/events', body, {
        'outrigger-signature': signatureOf(key, Math.floor(base.now() / 1000) - ageSeconds, bytes(body)),
      }),
    review: (body, key = token('admission')) => post(`/admission/${key}?timeout=2s`, body),
    wake: (path, key = token('wake'), body = '') => post(`/wake/${path}`, body, { authorization: `Bearer ${key}` }),
  };
}

/** The same behind HTTPS on loopback, which takes two requests at once. */
export async function serveWebhook(...options) {
  const started = await startWebhook(...options);
  const url = new FunctionUrl(2);
  await url.listen();
  onTestFinished(() => url[Symbol.dispose]());
  url.invoke = async (event) => toUrlResult(await handleRequest(started.webhook, fromUrlEvent(event)));
  return { ...started, url };
}

export const siteRequest = (name, fields = {}) => ({
  v: 1,
  type: 'wake',
  reconciler: 'site',
  cluster: 'edge',
  namespace: 'a',
  name,
  cause: 'change',
  ...fields,
});

export const reviewOf = (kind, oldObject, object, fields = {}) => ({
  apiVersion: 'admission.k8s.io/v1',
  kind: 'AdmissionReview',
  request: {
    uid: 'review-1',
    resource: { group: kind.apiVersion.split('/').at(-2) ?? '', version: 'v1', resource: kind.plural },
    object,
    oldObject,
    ...fields,
  },
});

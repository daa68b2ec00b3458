import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { ConfigMap, Lease, marked } from '../../lib/api/index.ts';
import { decodeMessage } from '../../lib/queue/message.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { reviewOf, Site, siteRequest, startWebhook } from '../support/webhook.ts';

const RUNS = { seed: 7, numRuns: 2000 };

function pathsIn(value, path = []) {
  const children = typeof value === 'object' && value ? Object.entries(value) : [];
  return [path, ...children.flatMap(([key, child]) => pathsIn(child, [...path, key]))];
}

function replaced(value, [key, ...rest], replacement) {
  if (key === undefined) return replacement;
  return Object.assign(structuredClone(value), { [key]: replaced(value[key], rest, replacement) });
}

/** Random bodies, and valid ones with one fault each, which get further into the decoder. */
function bodiesLike(...samples) {
  const odd = fc.oneof(
    fc.jsonValue(),
    fc.string({ unit: 'binary' }),
    fc.constantFrom(undefined, null, '', 'hub', 'other', 'a/b', '__proto__', 'x'.repeat(300), '\ud800', '\u001b[2J'),
  );
  const faulty = samples.map((sample) =>
    fc.tuple(fc.constantFrom(...pathsIn(sample)), odd).map(([path, value]) => replaced(sample, path, value) ?? null),
  );
  const cut = fc.tuple(fc.constantFrom(...samples), fc.nat(400)).map(([s, end]) => JSON.stringify(s).slice(0, end));
  return fc.oneof(fc.uint8Array(), fc.json(), cut, ...faulty.map((arbitrary) => ({ arbitrary, weight: 4 })));
}

/**
 * Calls `ask` with generated inputs, checks what must hold for all of them, and returns the
 * statuses seen.
 */
async function checkForAnyInput(inputs, ask) {
  const started = await startWebhook();
  const queued = [];
  const send = async (_, entries) => {
    queued.push(...entries.map(({ MessageBody }) => decodeMessage(MessageBody)));
    return entries.map(() => undefined);
  };
  started.webhook.outbox = new Outbox({ send }, 'test');
  const statuses = new Set();
  const property = fc.asyncProperty(inputs, async (input) => {
    queued.length = 0;
    const { status, body } = await ask(started, input);
    statuses.add(status);
    if (status === 400) {
      expect(body.error).toMatch(/^[^\p{Cc}]{20,500}$/u);
      expect(queued).toEqual([]);
    }
    if (body.response) expect(body.response.allowed).toBe(true);
    if (body.results) expect(body.results.filter((result) => result.queued)).toHaveLength(queued.length);
    for (const { type, cluster } of queued)
      expect(['wake edge', 'wake hub', 'heartbeat edge']).toContain(`${type} ${cluster}`);
  });
  await fc.assert(property, RUNS);
  return [...statuses].sort();
}

it('gives any batch a clear answer, and queues only valid messages of its own cluster', async () => {
  const heartbeat = { v: 1, type: 'heartbeat', cluster: 'edge', version: '1.0.0', watching: ['sites.example.com'] };
  const bodies = bodiesLike({ messages: [siteRequest('shop'), heartbeat] });
  expect(await checkForAnyInput(bodies, ({ signed }, body) => signed(body))).toEqual([200, 400, 403]);
});

it('gives any admission review a clear answer, and denies none', async () => {
  const metadata = { namespace: 'a', name: 'shop', uid: '1', generation: 1 };
  const child = { metadata: marked(metadata, { reconciler: 'site', cluster: 'hub', namespace: 'a', name: 'owner' }) };
  const annotations = { 'outrigger.dev/version': '1.0.0', 'outrigger.dev/watching': 'a b' };
  const probe = { metadata: { namespace: 'outrigger-system', name: 'outrigger-admission-probe', annotations } };
  const bodies = bodiesLike(
    reviewOf(Site, null, { metadata }, { dryRun: false }),
    reviewOf(ConfigMap, child, { ...child, data: {} }, { options: { fieldManager: 'kubectl' } }),
    reviewOf(Lease, probe, probe),
  );
  expect(await checkForAnyInput(bodies, ({ review }, body) => review(body))).toEqual([200, 400]);
});

it('gives any path under /wake a clear answer', async () => {
  const segment = fc.oneof(fc.constantFrom('site', 'a', '..', '%2F'), fc.string({ unit: 'binary' }));
  const paths = fc.array(segment, { maxLength: 4 }).map((segments) => segments.join('/'));
  const inputs = fc.oneof(
    paths,
    paths.map((path) => `site/a/${path}`),
  );
  expect(await checkForAnyInput(inputs, ({ wake }, path) => wake(path))).toEqual([200, 400]);
});

it('answers 401 to any credential but the right one', async () => {
  const hex = fc.stringMatching(/^[0-9a-f]{64}$/);
  const seconds = Math.floor(Date.now() / 1000);
  const credentials = fc.oneof(
    fc.string({ unit: 'binary' }),
    hex.map((mac) => `edge.${mac}`),
    hex.map((mac) => `cluster=edge,t=${seconds},v1=${mac}`),
  );
  const inputs = fc.tuple(fc.constantFrom('/events', '/wake/site/a/shop', '/admission'), credentials);
  const ask = ({ post }, [route, text]) =>
    post(`${route}/${text}`, '{}', { 'outrigger-signature': text, authorization: `Bearer ${text}` });
  expect(await checkForAnyInput(inputs, ask)).toEqual([401]);
});

it('answers a body that is nested too deeply to walk', async () => {
  const { review, signed } = await startWebhook();
  const deep = `${'['.repeat(50_000)}${']'.repeat(50_000)}`;
  const object = { metadata: { namespace: 'a', name: 'shop' }, spec: 'DEEP' };
  const text = (body) => JSON.stringify(body).replaceAll('"DEEP"', deep);
  expect((await review(text(reviewOf(Site, object, object)))).status).toBe(200);
  expect((await signed(text({ messages: [siteRequest('shop', { extra: 'DEEP' })] }))).status).toBe(200);
});

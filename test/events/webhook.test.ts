import { createHmac } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import teams from '../../examples/teams/controller.ts';
import { defineReconciler, ready } from '../../lib/api/index.ts';
import { reviewOf, Site, siteRequest, startWebhook } from '../support/webhook.ts';

const batch = (...messages) => ({ messages });
const creation = reviewOf(Site, null, { metadata: { namespace: 'a', name: 'shop' } });

describe('a signed batch', () => {
  it('is queued when it is signed as the manual says', async () => {
    const { secrets, post, sent } = await startWebhook();
    const hmac = (key, text) => createHmac('sha256', key).update(text).digest('hex');
    const token = `edge.${hmac(secrets.current('test/edge'), 'forwarder:edge')}`;
    const [body, t] = [JSON.stringify(batch(siteRequest('shop'))), Math.floor(Date.now() / 1000)];
    const signature = `cluster=edge,t=${t},v1=${hmac(token, `${t}.${body}`)}`;

    expect(await post('/events', body, { 'outrigger-signature': signature })).toMatchObject({
      status: 200,
      body: { results: [{ queued: true }] },
    });
    expect(sent).toMatchObject([{ queue: 'test-site.fifo', cluster: 'edge', namespace: 'a', name: 'shop' }]);
    expect((await post('/events', body.replace('shop', 'shoe'), { 'outrigger-signature': signature })).status).toBe(
      401,
    );
    const later = signature.replace(`t=${t}`, `t=${t + 1}`);
    expect((await post('/events', body, { 'outrigger-signature': later })).status).toBe(401);
    expect(sent).toHaveLength(1);
  });

  it('gets 401 with no signature, a stale one, or one by any other token', async () => {
    const { post, signed, token, sent } = await startWebhook();
    const body = batch(siteRequest('shop'));
    expect(await post('/events', body)).toMatchObject({
      status: 401,
      body: { error: expect.stringContaining('outrigger-signature') },
    });
    for (const age of [310, -310]) {
      const { status, body: answer } = await signed(body, undefined, age);
      expect([status, answer.error]).toEqual([401, expect.stringMatching(/stale.*clock/)]);
    }
    const others = [token('admission'), token('wake'), token('forwarder', 'other').replace('other', 'edge')];
    for (const key of [...others, token('forwarder', 'retired'), token('forwarder', 'bare')])
      expect((await signed(body, key)).status).toBe(401);
    expect(sent).toEqual([]);
    expect((await signed(body, undefined, 290)).status).toBe(200);
  });

  it("may name its own cluster's objects and owners in the hub, and nothing else", async () => {
    const { signed, sent } = await startWebhook();
    const { status, body } = await signed(
      batch(
        siteRequest('foreign', { cluster: 'other' }),
        siteRequest('own'),
        siteRequest('unknown', { reconciler: 'gone' }),
        siteRequest('owner', { cluster: 'hub', cause: 'child' }),
      ),
    );
    expect(status).toBe(403);
    expect(body.results.map(({ queued }) => queued)).toEqual([false, true, false, true]);
    expect(body.results[0].error).toContain('edge may not wake site/other/a/foreign');
    expect(sent.map(({ name }) => name)).toEqual(['own', 'owner']);
  });

  it('may not name an object in the hub if no reconciler has children', async () => {
    const { signed } = await startWebhook([defineReconciler(Site, { reconcile: () => ready() })]);
    expect((await signed(batch(siteRequest('owner', { cluster: 'hub', cause: 'child' })))).status).toBe(403);
  });

  it("cannot pose as a timer, a dead letter or another cluster's heartbeat", async () => {
    const { signed, sent } = await startWebhook();
    const now = new Date().toISOString();
    const extras = {
      cause: 'retry',
      dueAt: now,
      nextAt: now,
      seen: '1',
      failure: { error: '', attempts: 1, since: now },
    };
    const heartbeat = { v: 1, type: 'heartbeat', cluster: 'other', version: '1.2.3', watching: ['sites.example.com'] };
    expect((await signed(batch(siteRequest('shop', extras), heartbeat))).status).toBe(200);
    const bodies = sent.map(({ MessageBody }) => JSON.parse(MessageBody));
    expect(bodies).toHaveLength(2);
    expect(bodies).toEqual(expect.arrayContaining([siteRequest('shop'), { ...heartbeat, cluster: 'edge' }]));
  });

  it('passes on which children changed, and drops a list of them that it cannot read', async () => {
    const { signed, sent } = await startWebhook();
    const changed = [{ resource: 'configmaps', namespace: 'shop', name: 'a' }];
    await signed(batch(siteRequest('a', { changed }), siteRequest('b', { changed: [7] })));
    expect(sent.map(({ MessageBody }) => JSON.parse(MessageBody))).toEqual([
      siteRequest('a', { changed }),
      siteRequest('b'),
    ]);
  });

  it.for([
    ['{', 'not JSON'],
    [{}, 'messages'],
    [batch(), 'messages'],
    [batch(siteRequest('a'), siteRequest('Not/A/Name')), 'messages[1]: its reconciler, cluster, namespace and name'],
    [batch(siteRequest('a', { v: 2 })), 'Deploy the functions before their forwarders'],
    [batch(...Array(101).fill(siteRequest('a'))), '100'],
  ])('gets 400 with the cause when its body is wrong (%#)', async ([body, cause]) => {
    const { signed, sent } = await startWebhook();
    expect(await signed(body)).toMatchObject({ status: 400, body: { error: expect.stringContaining(cause) } });
    expect(sent).toEqual([]);
  });
});

describe('the /wake route', () => {
  it("requests a reconcile of the named object in the token's cluster, whatever the body says", async () => {
    const { wake, post, token, sent } = await startWebhook();
    for (const kind of ['site', 'Site', 'sites', 'sites.example.com'])
      expect((await wake(`${kind}/a/shop`, undefined, '{"cluster":"hub"}')).status).toBe(200);
    expect((await post(`/wake/site/a/shop?token=${token('wake')}`, 'payload=%7B%7D')).status).toBe(200);
    expect(sent.map(({ MessageBody }) => JSON.parse(MessageBody))).toEqual(
      Array(5).fill(siteRequest('shop', { cause: 'manual' })),
    );
  });

  it('says what is wrong with its path or its token', async () => {
    const { wake, post, token, sent } = await startWebhook();
    const refused = (status, text) => ({ status, body: { error: expect.stringContaining(text) } });
    expect(await wake('site/shop')).toMatchObject(refused(400, '/wake/KIND/NAMESPACE/NAME'));
    expect(await wake('pod/a/shop')).toMatchObject(refused(400, 'Choose one of: Site'));
    expect(await wake('site/a/Shop')).toMatchObject(refused(400, 'lower-case'));
    expect(await post('/wake/site/a/shop')).toMatchObject(refused(401, '`outrigger token`'));
    expect(await wake('site/a/shop', token('admission'))).toMatchObject(refused(401, 'wrong'));
    expect(await post('/wake/site/a/shop', '', {}, 'GET')).toMatchObject(refused(405, 'POST'));
    expect(await post('/constructor')).toMatchObject(refused(404, '/events'));
    expect(sent).toEqual([]);
  });
});

describe('every route', () => {
  it('answers 413 to a body over its limit', async () => {
    const { signed, review, wake } = await startWebhook();
    const padded = (body, kib, extra = 0) => JSON.stringify(body).padEnd(kib * 1024 + extra);
    const statuses = async (extra) => [
      (await signed(padded(batch(siteRequest('a')), 256, extra))).status,
      (await review(padded(creation, 4096, extra))).status,
      (await wake('site/a/shop', undefined, padded({}, 1024, extra))).status,
    ];
    expect(await statuses(0)).toEqual([200, 200, 200]);
    expect(await statuses(1)).toEqual([413, 413, 413]);
  });

  it('acknowledges nothing while SQS is down, though it still allows a reviewed write', async () => {
    const { server, signed, review, wake, logged } = await startWebhook();
    server.down = true;
    expect(await signed(batch(siteRequest('a'), { v: 1, type: 'heartbeat' }))).toMatchObject({
      status: 503,
      body: { results: [{ queued: false }, { queued: false }] },
    });
    expect((await wake('site/a/shop')).status).toBe(503);
    expect(await review(creation)).toMatchObject({
      status: 200,
      body: { response: { uid: 'review-1', allowed: true, warnings: [expect.stringContaining('sweep')] } },
    });
    expect(logged.map(({ detail }) => detail)).toEqual(Array(3).fill(expect.stringContaining('Could not send to')));
  });

  it('logs no token, path or body', async () => {
    const { post, signed, review, wake, token, logged } = await startWebhook();
    await review(reviewOf(Site, null, { metadata: { namespace: 'a', name: 'shop' }, spec: 'hush' }));
    await review({ hush: 'hush' });
    await review(creation, token('wake'));
    await signed(batch(siteRequest('hush', { cluster: 'other' })));
    await wake('hush/hush/hush');
    await post(`/${token('admission')}`);
    expect(logged.map(({ status }) => status)).toEqual([200, 400, 401, 403, 400, 404]);
    expect(JSON.stringify(logged)).not.toMatch(/hush|[0-9a-f]{64}/);
  });
});

describe('the secrets', () => {
  it('overlap after a rotation, until the old one is withdrawn', async () => {
    const { wake, token, secrets, clock } = await startWebhook();
    const status = async (key) => (await wake('site/a/shop', key)).status;
    const first = token('wake');
    expect(await status(first)).toBe(200);

    secrets.put('test/edge');
    const second = token('wake');
    clock.aheadMs += 5000;
    expect([await status(second), await status(first)]).toEqual([200, 200]);

    secrets.put('test/edge');
    clock.aheadMs += 60_000;
    expect([await status(first), await status(second)]).toEqual([401, 200]);
  });

  it('are not read again for each wrong token, nor ever for an unknown cluster', async () => {
    const { wake, token, secrets, webhook, clock } = await startWebhook();
    const startedAt = webhook.now();
    for (let n = 0; n < 50; n++) {
      clock.aheadMs = startedAt - Date.now();
      await Promise.all([wake('site/a/shop', token('admission')), wake('site/a/shop', token('wake', `c${n}`))]);
    }
    expect(secrets.reads).toBe(2);
  });

  it('give 503 and not 401 while they cannot be read, and work again afterwards', async () => {
    const { wake, secrets, clock } = await startWebhook();
    secrets.down = true;
    expect((await wake('site/a/shop')).status).toBe(503);
    secrets.down = false;
    clock.aheadMs += 5000;
    expect((await wake('site/a/shop')).status).toBe(200);
  });

  it('are refused when short, and read without the line break that a shell adds', async () => {
    const { wake, token, secrets, clock, logged } = await startWebhook();
    secrets.put('test/edge', 'password');
    const weak = token('wake');
    expect((await wake('site/a/shop', weak)).status).toBe(503);
    expect(logged[0].detail).toContain('test/edge is too short');

    const secret = secrets.put('test/other');
    secrets.put('test/edge', secret);
    const strong = token('wake');
    clock.aheadMs += 5000;
    expect((await wake('site/a/shop', weak)).status).toBe(401);
    for (const _ of ['current', 'previous']) secrets.put('test/edge', `${secret}\r\n`);
    clock.aheadMs += 60_000;
    expect((await wake('site/a/shop', strong)).status).toBe(200);
  });
});

it('wakes a cluster-scoped object by its kind or its controller, and only without a namespace', async () => {
  const { post, token, sent } = await startWebhook([teams]);
  const statusOf = async (path) => (await post(`/wake/${path}?token=${token('wake')}`)).status;
  expect(await Promise.all(['namespace/shop', 'teams/shop', 'teams/a/shop'].map(statusOf))).toEqual([200, 200, 400]);
  expect(sent).toMatchObject([1, 2].map(() => ({ reconciler: 'teams', namespace: '', name: 'shop' })));
});

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { ConfigMap, Deployment, Lease, Secret } from '../../lib/api/index.ts';
import { HEARTBEAT_LEASE } from '../../lib/core/settings.ts';
import { VERSION } from '../../lib/core/version.ts';
import { until } from '../../lib/local/until.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { REPLICATED } from '../fixtures/replicator.ts';
import { root, run } from '../support/commands.ts';
import { conditionOf, configMap, deployment, grant, newNamespace } from '../support/objects.ts';
import { startTestStack } from '../support/stack.ts';

let t, stack, kubes;
beforeAll(async () => {
  const events = { hub: 'admission', edge: 'webhook' };
  const reconcilers = [join(root, 'test/fixtures/replicator.ts')];
  t = await startTestStack({ clusters: ['hub', 'edge'], events, reconcilers, settings: { sweepEvery: 'off' } });
  stack = t.stack;
  kubes = Object.fromEntries(stack.members.map(({ name, cluster }) => [name, cluster.client()]));
});
const TOKEN = /[0-9a-f]{64}/;
const webhookLog = () => readFileSync(join(stack.logs, 'webhook.log'), 'utf8');
afterAll(async () => {
  await using _ = { [Symbol.asyncDispose]: async () => t?.stop() };
  expect(webhookLog(), 'what the calls of all tests have logged').not.toMatch(TOKEN);
});

const sweep = () => stack.functions.get('sweep').invoke({ spread: '1s' });
const workOf = (namespace, manifests, spec = {}) => ({
  apiVersion: Work.apiVersion,
  kind: 'Work',
  metadata: { namespace, name: 'app' },
  // No check comes in time to stand in for an event.
  spec: { manifests, checkInterval: '1000h', ...spec },
});
const apply = (object, ...flags) => t.command('kubectl', ['apply', '-f', '-', ...flags], JSON.stringify(object));
const isReady = (kube, { metadata }) =>
  until('the Work to be ready', async () => conditionOf(await kube.get(Work, metadata), 'Ready')?.status === 'True');

async function team(...clusters) {
  const namespace = await newNamespace(kubes[clusters[0]]);
  for (const cluster of clusters.slice(1)) if (cluster !== clusters[0]) await newNamespace(kubes[cluster], namespace);
  await grant(kubes[clusters.at(-1)], { namespace, name: 'default' }, namespace);
  return namespace;
}

describe('with the webhook up', () => {
  it.concurrent.for([
    ['admission', 'hub', 'hub'],
    ['the signed forwarder', 'edge', 'edge'],
    ['both, from the hub to a member', 'hub', 'edge'],
  ])('creates a Work, corrects its drift and deletes it through %s', async ([, home, cluster], { expect }) => {
    expect([...stack.forwarders.keys()]).toEqual(['edge']);
    const namespace = await team(home, cluster);
    const [kube, target, page] = [kubes[home], kubes[cluster], { namespace, name: 'page' }];
    const work = await kube.create(
      Work,
      workOf(namespace, [configMap('page', { a: '1' }), deployment('web')], { cluster }),
    );
    await isReady(kube, work);

    await target.patch(ConfigMap, page, { data: { a: 'drifted' } });
    await until('the edit to be undone', async () => (await target.get(ConfigMap, page)).data.a === '1');
    await target.delete(ConfigMap, page);
    await until('the child to be back', () => target.get(ConfigMap, page));

    await kube.delete(Work, work.metadata);
    await until('the Work to be gone', async () => !(await kube.get(Work, work.metadata)));
    expect(await target.get(ConfigMap, page)).toBeUndefined();
    expect(await target.get(Deployment, { namespace, name: 'web' })).toBeUndefined();
    expect(t.reconcilesOf(work).flatMap(({ causes }) => causes)).toEqual(expect.arrayContaining(['change', 'child']));
  });

  it.concurrent('requests no reconcile for a dry run, a Secret or a write of its own', async ({ expect }) => {
    const namespace = await team('hub');
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'key' }, stringData: { a: 'b' } };
    const work = workOf(namespace, [configMap('page', { a: '1' }), secret]);
    expect((await apply(work, '--dry-run=server')).code).toBe(0);
    expect(t.sentFor(work)).toEqual([]);

    await t.kube.create(Work, work);
    await isReady(t.kube, work);
    // The API server waits for each call, so all that these writes will ever send has been sent.
    await t.kube.patch(ConfigMap, { namespace, name: 'page' }, { data: { a: '1' } });
    await t.kube.patch(Secret, { namespace, name: 'key' }, { stringData: { a: 'c' } });
    const timers = t.sentFor(work).filter(({ queue, cause }) => queue.endsWith('timers') && cause !== 'check');
    expect(timers.map(({ cause }) => cause)).toEqual(['change', 'change']);
  });

  it.concurrent("reconciles a named object for the manual's curl command", async ({ expect }) => {
    const [, command] = /```sh\n(curl --cacert.*?)```/s.exec(
      readFileSync('docs/operations/deploying/events.md', 'utf8'),
    );
    const { stdout, stderr } = await run('sh', ['-c', `. "$0"; ${command}`, stack.envFile], {
      env: { no_proxy: '127.0.0.1' },
    });
    const key = { reconciler: 'work', cluster: 'hub', namespace: 'default', name: 'shop' };
    expect(stdout, stderr).toBe(`${JSON.stringify({ queued: key })}\n`);
    await until('its reconcile', () =>
      t.reconcilesOf({ metadata: key }).some(({ causes }) => causes.includes('manual')),
    );
  });
});

describe('a controller of ConfigMaps', () => {
  const UNLABELLED = { metadata: { labels: null } };
  async function replicate(home, to) {
    const namespace = await team(home, to);
    const metadata = { namespace, name: 'app', labels: REPLICATED };
    const source = await kubes[home].create(ConfigMap, { metadata, data: { to } });
    const copy = { namespace, name: `${to}-app` };
    const read = () => kubes[to].get(ConfigMap, copy);
    await until('the copy', read);
    const leftovers = async () => [await read(), (await kubes[home].get(ConfigMap, metadata))?.metadata.finalizers];
    return { source, copy, read, isCleanedUp: () => expect.poll(leftovers).toEqual([undefined, undefined]) };
  }

  it.each([
    ['hub', 'edge'],
    ['edge', 'edge'],
  ])('in %s keeps a child in %s, and cleans up when it is no longer selected', async (home, to) => {
    const { source, copy, read, isCleanedUp } = await replicate(home, to);
    await kubes[home].patch(ConfigMap, source.metadata, { data: { a: '1' } });
    await until('the edit', async () => (await read()).data.a === '1');
    await kubes[to].delete(ConfigMap, copy);
    await until('the child to be back', read);
    await kubes[home].patch(ConfigMap, source.metadata, UNLABELLED);
    await isCleanedUp();
  });

  it('is woken by an event from outrigger emit', async () => {
    const { source } = await replicate('edge', 'edge');
    const causes = () => t.reconcilesOf(source).flatMap((line) => line.causes);
    const event = { source: 'test', 'detail-type': 'Test', detail: { uid: source.metadata.uid } };
    const emit = (input) => t.command('outrigger', ['emit', '-f', '-'], JSON.stringify(input));
    expect(await emit({ ...event, source: 'other' })).toMatchObject({
      code: 1,
      stdout: 'other "Test": no pattern matches\n',
    });
    expect(await emit([event, {}])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('not an EventBridge event'),
    });
    expect(await emit([event, event])).toMatchObject({
      code: 0,
      stdout: 'test "Test": sent to replicator (2 events)\n',
    });
    await expect.poll(causes).toContain('event');
  });

  it('strands no finalizer when the event that unselects an object is lost', async () => {
    const [onHub, onEdge] = [await replicate('hub', 'edge'), await replicate('edge', 'edge')];
    await stack.forwarders.get('edge').stop();
    stack.webhook.server.down = true;
    await kubes.hub.patch(ConfigMap, onHub.source.metadata, UNLABELLED);
    await kubes.edge.patch(ConfigMap, onEdge.source.metadata, UNLABELLED);
    stack.webhook.server.down = false;
    await sweep();
    await Promise.all([onHub.isCleanedUp(), onEdge.isCleanedUp()]);

    await stack.forwarders.get('edge').start();
    const later = await replicate('edge', 'edge');
    await stack.forwarders.get('edge').stop();
    await kubes.edge.patch(ConfigMap, later.source.metadata, UNLABELLED);
    await stack.forwarders.get('edge').start();
    await later.isCleanedUp();
  });
});

it('has a heartbeat from the signed forwarder, and one from admission at each sweep', async () => {
  const beat = (cluster) => kubes[cluster].get(Lease, HEARTBEAT_LEASE);
  const before = (await beat('hub')).spec.renewTime;
  await sweep();
  await expect.poll(async () => (await beat('hub')).spec.renewTime).not.toBe(before);
  for (const cluster of ['hub', 'edge']) {
    const { annotations } = (await until('a heartbeat', () => beat(cluster))).metadata;
    expect(annotations['outrigger.dev/forwarder-version']).toBe(VERSION);
    expect(annotations['outrigger.dev/watching'].split(' ')).toContain('works.outrigger.dev');
  }
});

it('lets kubectl apply while the webhook is down, and catches up by the sweep and by the pending keys', async () => {
  const [onHub, onEdge] = [workOf(await team('hub'), [configMap('a')]), workOf(await team('edge'), [configMap('a')])];
  stack.webhook.server.down = true;
  onTestFinished(() => {
    stack.webhook.server.down = false;
  });
  expect(await apply(onHub)).toMatchObject({ code: 0, stderr: '' });
  expect(await apply(onEdge, '--context', 'edge')).toMatchObject({ code: 0 });
  await expect.poll(() => readFileSync(join(stack.logs, 'edge-forwarder.log'), 'utf8')).toContain('Could not post');
  expect([...t.sentFor(onHub), ...t.sentFor(onEdge)]).toEqual([]);

  stack.webhook.server.down = false;
  await isReady(kubes.edge, onEdge);
  expect(t.sentFor(onHub)).toEqual([]);
  await sweep();
  await isReady(kubes.hub, onHub);
  await expect.poll(() => t.reconcilesOf(onHub)[0]?.causes).toEqual(['sweep']);
});

it('lets kubectl apply while SQS is down, with a warning', async () => {
  const work = workOf(await team('hub'), [configMap('a')]);
  stack.sqsServer.down = true;
  onTestFinished(() => {
    stack.sqsServer.down = false;
  });
  // On a busy machine the API server may stop waiting before the answer comes.
  const warned = async () => {
    work.metadata.name += 'p';
    const { code, stderr } = await apply(work);
    return code === 0 ? stderr : Promise.reject(new Error(stderr));
  };
  await expect.poll(warned).toContain('Warning: Outrigger could not queue this change');
});

it('logs the route of a call, and no token', async () => {
  const work = await t.kube.create(Work, workOf(await team('hub'), [configMap('a')]));
  await isReady(t.kube, work);
  expect(webhookLog()).toMatch(/"route":"admission"/);
  expect(webhookLog()).not.toMatch(TOKEN);
});

// What a Work asks of the API server, as a proxy sees it, and that the savings hide no drift.
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { ConfigMap, Deployment, marked, Secret, Service } from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { app, configMap, customKind, service } from '../../support/objects.ts';
import { expectApplied, startWork, stateOf } from '../../support/reconcilers/work-rig.ts';

let c;
beforeAll(async () => {
  c = sharedCluster();
  await installCrd(c.kube, Work);
});

const times = (count, make) => Array.from({ length: count }, (_, index) => make(`o${index}`));
const configMaps = (count) => times(count, (name) => configMap(name, { k: 'ours' }));
const secret = (name) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData: { k: 'ours' } });
/** It never becomes ready, and its kind is not watched. */
const pod = {
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: 'p' },
  spec: { containers: [{ name: 'a', image: 'a' }] },
};
const headless = (name) => service(name, { clusterIP: 'None', selector: { app: 'a' } });

async function setUp(manifests, spec = {}) {
  const proxy = await startProxy(c.credentials);
  onTestFinished(() => proxy[Symbol.dispose]());
  const w = await startWork(c, manifests, spec, { clusters: [proxy.cluster] });
  const request = w.requestAbout({ metadata: w.ref('app') });
  /** Such as `GET configmaps/o1`, for all but the read of the Work. */
  const requestsOf = async (action) => {
    proxy.requests.length = 0;
    await action();
    return proxy.requests
      .filter((line) => line.includes(`/namespaces/${w.namespace}/`) && !/^GET .*\/works\/app$/.test(line))
      .map((line) =>
        line.replace(/ \S*\/namespaces\/[^/]+\/([^?]+)(.*dryRun)?.*/, (_, path, dry) => ` ${path}${dry ? ' dry' : ''}`),
      )
      .sort();
  };
  const about = (name, resource = 'configmaps') => ({
    ...request,
    cause: 'child',
    changed: [{ resource, ...w.ref(name) }],
  });
  return { ...w, proxy, request, requestsOf, about };
}

describe('a check', () => {
  it('lists each kind, and makes no dry run and no write', async () => {
    const w = await setUp([...configMaps(5), ...times(5, secret), ...times(5, headless)]);
    await w.pass();
    expect(await w.requestsOf(w.pass)).toEqual(['GET configmaps', 'GET secrets', 'GET services']);
  });

  it('reads each object once if the account may not list, and still corrects drift', async () => {
    const w = await setUp(configMaps(4));
    w.proxy.intercept = ({ url }, response) => url.includes('/configmaps?') && answer(response, 403);
    await w.pass();
    expect(await w.requestsOf(w.pass)).toEqual(['GET configmaps', ...times(4, (name) => `GET configmaps/${name}`)]);
    await w.tamper(ConfigMap, 'o2', { data: { k: 'edited' } });
    expect([stateOf(await w.pass()), (await w.get(ConfigMap, 'o2')).data.k]).toEqual(['True/Reconciled', 'ours']);
  });

  it("does not read all of other Works' objects", async () => {
    const w = await setUp(configMaps(4));
    await w.pass();
    const neighbour = { reconciler: 'work', cluster: 'hub', ...w.ref('neighbour') };
    await Promise.all(
      times(40, (name) => c.kube.create(ConfigMap, { metadata: marked(w.ref(`a${name}`), neighbour) })),
    );
    expect(await w.requestsOf(w.pass)).toHaveLength(5);
    expect(w.proxy.requests.filter((line) => line.includes('/configmaps?'))).toEqual([
      expect.stringContaining('limit=12'),
    ]);
  });

  it.each([
    ['an edit', ConfigMap, (w) => w.tamper(ConfigMap, 'o1', { data: { k: 'edited' } })],
    ['a removed field', ConfigMap, (w) => w.tamper(ConfigMap, 'o1', { data: null })],
    ['a removed label', ConfigMap, (w) => w.tamper(ConfigMap, 'o1', { metadata: { labels: null } })],
    ['a deletion', ConfigMap, (w) => c.kube.delete(ConfigMap, w.ref('o1'))],
    ['a key added to an atomic map', Service, (w) => w.tamper(Service, 'o1', { spec: { selector: { more: 'x' } } })],
  ])('undoes %s in a listed kind', async (_, kind, tamper) => {
    const w = await setUp(kind === Service ? times(4, headless) : configMaps(4));
    await w.pass();
    const content = async () => {
      const { data, spec, metadata } = await w.get(kind, 'o1');
      return { data, spec, labels: metadata.labels };
    };
    const before = await content();
    await tamper(w);
    await w.pass();
    expect(await content()).toEqual(before);
  });

  it('undoes an edit to the only field of a map, which the manifest sets to null', async () => {
    const { crd, version, kind, thing } = customKind();
    const w = await setUp([
      crd(version({ free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } })),
      thing({ free: { a: { b: null } } }),
    ]);
    expectApplied(await w.pass());
    await w.tamper(kind(), 't', { spec: { free: { a: { b: 'edited' } } } });
    await w.pass();
    expect((await w.get(kind(), 't')).spec.free).toEqual({ a: { b: null } });
  });

  it('undoes scaling, but not where the replicas are ignored', async () => {
    const named = (name) => ({ ...app(), metadata: { name } });
    const w = await setUp(times(4, named), { ignore: [{ kind: 'Deployment', name: 'o0', paths: ['/spec/replicas'] }] });
    await w.pass();
    const scaler = c.cluster.client({ fieldManager: 'autoscaler' });
    for (const name of ['o0', 'o1']) await scaler.patch(Deployment, w.ref(name), { spec: { replicas: 1 } }, 'scale');
    await w.pass();
    expect((await c.kube.list(Deployment, w.ref())).map(({ spec }) => spec.replicas)).toEqual([1, 0, 0, 0]);
  });

  it('needs no dry run for defaults, other notations or what others have added', async () => {
    const container = {
      resources: { limits: { cpu: '1000m' } },
      ports: [{ containerPort: 80 }],
      env: [],
      securityContext: {},
    };
    const w = await setUp([app(container, { tolerations: [{ operator: 'Exists' }] })]);
    await w.pass();
    await w.tamper(Deployment, 'web', { metadata: { annotations: { theirs: 'x' } }, spec: { minReadySeconds: 1 } });
    expect((await w.requestsOf(w.pass)).filter((line) => line.includes('deployments'))).toEqual([
      'GET deployments/web',
    ]);
  });
});

describe('a request that names the children which changed', () => {
  it('is what a poll counts as once the Work is ready, and no sooner', async () => {
    const w = await setUp([configMap('a'), pod]);
    await w.pass();
    const [poll] = w.timers();
    expect(await w.requestsOf(() => w.deliver(poll))).toEqual(['GET configmaps/a', 'GET pods/p']);
    await w.edit({ manifests: [configMap('a')] });
    await until('the Work', async () => stateOf(await w.pass()) === 'True/Reconciled');
    expect(await w.requestsOf(() => w.deliver(poll))).toEqual([]);
    expect(await w.requestsOf(() => w.deliver(w.timers().at(-1)))).toEqual(['GET configmaps/a']);
  });

  it('reads only those, and corrects them', async () => {
    const w = await setUp([...configMaps(6), secret('s')]);
    await w.pass();
    await w.tamper(ConfigMap, 'o3', { metadata: { annotations: { theirs: 'x' } } });
    expect(await w.requestsOf(() => w.deliver(w.about('o3')))).toEqual(['GET configmaps/o3']);
    await w.tamper(ConfigMap, 'o3', { data: { k: 'edited' } });
    await c.kube.delete(ConfigMap, w.ref('o4'));
    const requests = await w.requestsOf(() => w.deliver(w.about('o3'), w.about('o4')));
    expect(requests.filter((line) => !/configmaps\/o[34]|events|status/.test(line))).toEqual([]);
    const work = await w.fresh();
    const data = await Promise.all(['o3', 'o4'].map(async (name) => (await w.get(ConfigMap, name)).data.k));
    expect([data, stateOf(work), work.status.totals.objects]).toEqual([['ours', 'ours'], 'True/Reconciled', 7]);
  });

  it.each([
    ['beside a request that names none', async (w) => [w.about('o0'), w.request]],
    ['if the names cannot be read', async (w) => [{ ...w.request, changed: 'o0' }]],
    [
      'after an edit to the Work',
      async (w) => (await c.kube.patch(Work, w.ref('app'), { spec: { timeout: '9m' } })) && [w.about('o0')],
    ],
    [
      'after a pass that was cut short',
      async (w) => {
        w.proxy.intercept = ({ url }, response) => url.includes('/configmaps') && answer(response, 401);
        await w.deliver(w.about('o1'));
        w.proxy.intercept = undefined;
        return [w.about('o0')];
      },
    ],
  ])('reads everything %s', async (_, requestsFor) => {
    const w = await setUp(configMaps(2));
    await w.pass();
    await w.tamper(ConfigMap, 'o1', { data: { k: 'edited' } });
    await w.deliver(...(await requestsFor(w)));
    expect((await w.get(ConfigMap, 'o1')).data.k).toBe('ours');
  });

  it('leaves a kind that is not watched to the periodic check once the Work is ready', async () => {
    const w = await setUp([...configMaps(2), secret('s')]);
    await w.pass();
    await w.tamper(Secret, 's', { stringData: { k: 'edited' } });
    await w.deliver(w.about('o0'));
    expect((await w.get(Secret, 's')).data).toEqual({ k: btoa('edited') });
    await w.deliver(w.timers().at(-1));
    expect((await w.get(Secret, 's')).data).toEqual({ k: btoa('ours') });
  });

  it('reads the kinds that are not watched for as long as the Work is not ready', async () => {
    const w = await setUp([...configMaps(2), secret('s'), pod]);
    expect(stateOf(await w.pass())).toMatch(/^False/);
    await w.tamper(Secret, 's', { data: null });
    const requests = await w.requestsOf(() => w.deliver(w.about('o0')));
    expect([requests.includes('GET configmaps/o1'), (await w.get(Secret, 's')).data]).toEqual([
      false,
      { k: btoa('ours') },
    ]);
  });
});

it('leaves the rest of a long install to the next invocation, but not the rest of a long correction', async () => {
  const w = await setUp(configMaps(30));
  w.proxy.intercept = ({ url }, response) => {
    if (url.includes('/configmaps/')) w.clock.aheadMs += 1000;
    return url.includes('/configmaps?') && answer(response, 403);
  };
  const first = await w.pass();
  expect([stateOf(first), first.status.cursor.next]).toEqual(['False/Resuming', 20]);
  expect(stateOf(await w.pass())).toBe('True/Reconciled');
  await Promise.all(times(30, (name) => c.kube.delete(ConfigMap, w.ref(name))));
  expect([stateOf(await w.pass()), (await c.kube.list(ConfigMap, w.ref())).length]).toEqual(['True/Reconciled', 30]);
});

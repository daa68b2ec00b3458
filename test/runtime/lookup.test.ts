// Watches that only the reconciler's own code can resolve, from the change to the reconcile request.
import { expect, it } from 'vitest';
import { ConfigMap, defineController, Namespace, ready, Secret } from '../../lib/api/index.ts';
import { outlineOf } from '../../lib/core/outline.ts';
import { References } from '../../lib/events/references.ts';
import { eventSourcesOf } from '../../lib/events/rules.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { answer } from '../support/cluster/proxy.ts';
import { newNamespace, unique } from '../support/objects.ts';
import { startWithOwnRole } from '../support/own-role.ts';
import { recordOf } from '../support/runtime.ts';

const real = sharedCluster();
const { kube } = real;

/** A controller of ConfigMaps with one watch, and the forwarder's rules for it. */
async function setUp(watch) {
  const name = unique('c');
  const controller = defineController(ConfigMap, {
    name,
    select: { labels: { [name]: 'yes' } },
    watches: [watch],
    reconcile: () => ready(),
  });
  const t = await startWithOwnRole(real, controller);
  t.environment.listPaceMs = 0;
  const [own, related] = eventSourcesOf([outlineOf(controller)], { cluster: 'hub', hub: 'hub' });
  const references = new References();
  const observe = (metadata, resourceVersion) => metadata && related.observe({ ...metadata, resourceVersion });
  const lookupsFor = (before, after) =>
    references.observe(observe(before, '1'), observe(after, '2')).map((key) => requestFor(key, 'child'));
  return {
    ...t,
    lookupsFor,
    async create(objectName, data, namespace = t.namespace) {
      const metadata = { namespace, name: objectName, labels: { [name]: 'yes' } };
      const object = await kube.create(ConfigMap, { metadata, data });
      references.observe(undefined, own.observe(object.metadata));
      return object;
    },
    /** The names of the objects that a change to a related object has reconciled. */
    async woken(before, after) {
      const earlier = t.requested().length;
      await t.deliver(...lookupsFor(before, after));
      return [
        ...new Set(
          t
            .requested()
            .slice(earlier)
            .map((request) => request.name),
        ),
      ].sort();
    },
  };
}

const byReference = { kind: Secret, reference: ({ data }) => data.secret };

it('wakes the objects that refer to a changed one, without writing to them', async () => {
  const t = await setUp(byReference);
  const a = await t.create('a', { secret: 'tls' });
  await t.create('b', { secret: 'other' });
  await t.create('c', { secret: 'tls' }, await newNamespace(kube));
  await t.reconcile(a);
  expect(await t.woken(undefined, { namespace: t.namespace, name: 'tls' })).toEqual(['a']);
  expect(await kube.get(ConfigMap, a.metadata)).toEqual(a);
});

it('sends nothing for a change in a namespace in which no object is selected', async () => {
  const t = await setUp(byReference);
  await t.create('a', { secret: 'tls' });
  expect(t.lookupsFor(undefined, { namespace: 'elsewhere', name: 'tls' })).toEqual([]);
  expect(t.lookupsFor(undefined, { namespace: t.namespace, name: 'any' })).toHaveLength(1);
});

it.each([false, true])(
  'follows a reference to another namespace, or says why not (anyNamespace: %s)',
  async (anyNamespace) => {
    const shared = { namespace: 'shared', name: 'tls' };
    const t = await setUp({ kind: Secret, reference: () => shared, anyNamespace });
    const a = await t.create('a');
    await t.reconcile(a);
    expect([await t.woken(shared, undefined), (await t.failureOf(a))?.status.retry.lastError]).toEqual(
      anyNamespace ? [['a'], undefined] : [[], expect.stringContaining('set anyNamespace: true')],
    );
  },
);

it('wakes those that select a cluster-scoped object, and those that selected it before', async () => {
  const selector = ({ data }) =>
    data.team ? { team: data.team } : { matchExpressions: [{ key: 'tier', operator: 'In', values: ['gold'] }] };
  const t = await setUp({ kind: Namespace, selector });
  for (const team of ['red', 'blue', 'green']) await t.create(team, { team });
  await t.create('gold', { other: '' });
  const labelled = (labels) => ({ name: 'shop', labels });
  expect(await t.woken(labelled({ team: 'red' }), labelled({ team: 'blue' }))).toEqual(['blue', 'red']);
  expect(await t.woken(labelled({ tier: 'gold' }), undefined)).toEqual(['gold']);
  expect(await t.woken(undefined, { name: 'bare' })).toEqual([]);
});

it('lists once for a backlog, and again for a message that is newer than the list', async () => {
  const t = await setUp(byReference);
  await t.create('a', { secret: 'tls' });
  const [lookup] = t.lookupsFor(undefined, { namespace: t.namespace, name: 'tls' });
  const sentAt = (time) => ({ ...recordOf(lookup), attributes: { SentTimestamp: String(time) } });
  const queuedAt = Date.now() - 1000;
  t.hub.requests.length = 0;
  for (let batch = 0; batch < 5; batch++) await t.handle([sentAt(queuedAt), sentAt(queuedAt)]);
  expect(t.hub.requests).toHaveLength(1);
  await t.create('b', { secret: 'tls' });
  await t.handle([sentAt(Date.now())]);
  expect([t.hub.requests.length, t.requested().at(-1).name]).toEqual([2, 'b']);
});

it('repeats a lookup that could not list', async () => {
  const t = await setUp(byReference);
  await t.create('a', { secret: 'tls' });
  t.hub.intercept = (_, response) => answer(response, 403);
  expect(await t.woken(undefined, { namespace: t.namespace, name: 'tls' })).toEqual([]);
  t.hub.intercept = undefined;
  await t.deliver(...t.timers());
  expect([t.requested().map(({ name }) => name), t.timers().length]).toEqual([['a'], 1]);
});

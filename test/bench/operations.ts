// Whether what a reconcile reads follows its own object, or the number of its neighbours. Each
// measure puts `count` objects into a new namespace, and counts what the API server returns.
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import { defineReconciler, defineResource, ready } from '../../lib/api/index.ts';
import { resourceName } from '../../lib/api/object.ts';
import { collectionPath } from '../../lib/kube/client/paths.ts';
import { until } from '../../lib/local/until.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { Operation } from '../../lib/reconcilers/operation/resource.ts';
import { deadlineIn } from '../../lib/runtime/deadline.ts';
import { environmentOf } from '../../lib/runtime/environment.ts';
import { reconcileBatch } from '../../lib/runtime/reconcile/batch.ts';
import { Telemetry } from '../../lib/runtime/telemetry.ts';
import { startQueues } from '../support/aws/queues.ts';
import { installCrd } from '../support/cluster/cluster.ts';
import { conditionOf, newNamespace } from '../support/objects.ts';
import { recordOf } from '../support/runtime.ts';
import { forEachConcurrently, timeMs } from './numbers.ts';

const CHILDREN_EACH = 3;
const PATIENCE = { timeoutMs: 1_200_000 };

const apiVersion = 'bench.outrigger.dev/v1';
const Owner = defineResource({ apiVersion, kind: 'Owner', spec: z.object({}) });
const Part = defineResource({ apiVersion, kind: 'Part', spec: z.object({ index: z.int() }) });

const ownerReconciler = defineReconciler(Owner, {
  owns: [Part],
  async reconcile({ metadata }, { children }) {
    for (let index = 0; index < CHILDREN_EACH; index++) {
      await children.apply(Part, { name: `${metadata.name}-${index}`, spec: { index } });
    }
    await children.list(Part);
    await children.prune();
    return ready();
  },
});

const namesFor = (count) => Array.from({ length: count }, (_, index) => `o${index}`);

/** The requests for a kind so far, and the bytes of its reads, from the API server's own metrics. */
async function readMetrics({ connection }, { plural }) {
  const metrics = await connection.send({ path: '/metrics', headers: { accept: 'text/plain' } }, text);
  // A list of the whole cluster starts a watch, such as the garbage collector's, and is no reconcile's.
  const lines = metrics
    .split('\n')
    .filter((line) => line.includes(`,resource="${plural}"`) && !line.includes('scope="cluster"'));
  const sum = (name, verbs) =>
    lines
      .filter((line) => line.startsWith(`${name}{`) && verbs.test(line))
      .reduce((total, line) => total + Number(line.split(' ').pop()), 0);
  return {
    bytes: sum('apiserver_response_sizes_sum', /verb="(GET|LIST)"/),
    requests: sum('apiserver_request_total', /verb="(?!WATCH)/),
  };
}

/**
 * Times `action`, and counts the requests for `kind` and the bytes of their answers, watches aside.
 * `action` is given the latest version of each object by name, which costs it no request.
 *
 * The metrics have sizes for reads only. A write is answered with the version that it stored, so the
 * versions that a watch delivers stand for those answers. That leaves out a write that changes nothing.
 */
async function measure({ cluster }, kind, namespace, action) {
  const path = collectionPath(kind, namespace);
  let { resourceVersion } = (await cluster.connection.json({ path })).metadata;
  const latest = new Map();
  let writtenBytes = 0;
  const stopping = new AbortController();
  const follow = async (response) => {
    for await (const line of createInterface({ input: response })) {
      const { type, object } = JSON.parse(line);
      if (type === 'ERROR') throw new Error(`The watch of ${resourceName(kind)} failed: ${object.message}`);
      writtenBytes += Buffer.byteLength(JSON.stringify(object));
      latest.set(object.metadata.name, object);
      resourceVersion = object.metadata.resourceVersion;
    }
  };
  const watching = (async () => {
    // The server may close a watch at any time, as it does to one that falls behind in a burst.
    for (const { signal } = stopping; !signal.aborted; ) {
      await cluster.connection.send({ path, query: { watch: 'true', resourceVersion }, signal, ...PATIENCE }, follow);
    }
  })();
  try {
    const before = await readMetrics(cluster, kind);
    const ms = await Promise.race([watching, timeMs(() => action(latest))]);
    const after = await readMetrics(cluster, kind);
    return { bytes: after.bytes - before.bytes + writtenBytes, requests: after.requests - before.requests, ms };
  } finally {
    stopping.abort();
    watching.catch(() => {});
  }
}

/**
 * Creates `count` Operations on different targets, and ends when each waits for a worker. A forwarder
 * must be running.
 */
export async function measureOperations(rig, count) {
  const namespace = await newNamespace(rig.kube);
  const isStarted = (operation) => conditionOf(operation, 'Ready')?.reason === 'WaitingForWorker';
  // The periodic check of an active Operation follows its heartbeat timeout. With these, neither a
  // check nor a time-out is likely to fall within a later measure.
  const spec = { steps: [{ name: 'a', kind: 'bench' }], heartbeatTimeout: '10000h', startTimeout: '10000h' };
  return measure(rig, Operation, namespace, async (latest) => {
    await forEachConcurrently(namesFor(count), (name) =>
      rig.kube.create(Operation, { metadata: { namespace, name }, spec: { ...spec, target: name } }),
    );
    await until('the Operations to start', () => [...latest.values()].filter(isStarted).length === count, PATIENCE);
  });
}

/**
 * Reconciles each of `count` owners once, which applies, lists and prunes its children. The figures are
 * for the children's kind. The rig has no function for this reconciler, so the runtime runs in this process.
 */
export async function measureChildren(rig, count) {
  const { kube, cluster } = rig;
  for (const kind of [Owner, Part]) await installCrd(kube, kind);
  const namespace = await newNamespace(kube);
  const names = namesFor(count);
  await forEachConcurrently(names, (name) => kube.create(Owner, { metadata: { namespace, name }, spec: {} }));
  await using queues = await startQueues([ownerReconciler]);
  const environment = {
    ...environmentOf(queues.settings, queues.sqs),
    clusters: new Map([[cluster.name, cluster]]),
    // Its logs and metrics would otherwise be printed among the results.
    telemetry: Object.assign(new Telemetry(queues.settings.name), { measure() {} }),
  };
  environment.telemetry.logger.setLogLevel('ERROR');
  const reconcile = async (name) => {
    using deadline = deadlineIn(60_000);
    const key = { reconciler: ownerReconciler.name, cluster: cluster.name, namespace, name };
    await reconcileBatch(environment, ownerReconciler, { Records: [recordOf(requestFor(key, 'change'))] }, deadline);
  };
  const result = await measure(rig, Part, namespace, async (latest) => {
    await forEachConcurrently(names, reconcile);
    await until('the children', () => latest.size === count * CHILDREN_EACH);
  });
  const unready = (await kube.list(Owner, { namespace })).filter(
    (owner) => conditionOf(owner, 'Ready')?.status !== 'True',
  );
  if (unready.length > 0) throw new Error(`${unready.length} owners did not become ready.`);
  return result;
}

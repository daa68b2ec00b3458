// Runs the function bundles that `cdk synth` made, from its output folder, each with its own
// settings file and invoked as Lambda would invoke it.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { ConfigMap } from '../../lib/api/index.ts';
import { tokenOf } from '../../lib/events/webhook/token.ts';
import { findProgram } from '../../lib/launcher/programs.mjs';
import { createQueues, EmbeddedSqs } from '../../lib/local/aws/embedded-sqs.ts';
import { LocalFunction } from '../../lib/local/aws/lambda.ts';
import { runTrigger } from '../../lib/local/aws/triggers.ts';
import { until } from '../../lib/local/until.ts';
import { createLoopbackCertificate } from '../../lib/local/webhook/certificate.ts';
import { FleetPause } from '../../lib/queue/fleet-pause.ts';
import { requestFor, timerFor } from '../../lib/queue/message.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { Sqs } from '../../lib/queue/sqs.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { Trouble } from '../fixtures/troubled.ts';
import { installCrd, startCluster } from '../support/cluster/cluster.ts';
import { allows } from '../support/cluster/rights.ts';
import { root, run } from '../support/commands.ts';
import { conditionOf, configMap, grant, newNamespace } from '../support/objects.ts';
import { recordOf } from '../support/runtime.ts';
import { startRecorder } from './recorder.ts';
import { configOf, metricsOf, REGION, synthesise } from './synthesis.ts';

const PARTS = ['reconcile-work', 'reconcile-trouble', 'relay', 'sweep', 'redrive', 'webhook'];
const SECRET = 's'.repeat(48);
const config = configOf(
  {
    webhook: {},
    clusters: [
      { name: 'hub', secret: { id: 'kube/hub' } },
      { name: 'far', eks: {} },
      { name: 'other', eks: { account: '222222222222' } },
    ],
  },
  { reconcilers: ['test/fixtures/troubled.ts'], maxAttempts: 2, concurrency: 11 },
);

const cleanup = new AsyncDisposableStack();
const lines = [];
let out;
let aws;
let outcome;

/** Stands in for an EKS cluster, whose tokens no API server here can check. It is empty, until it is told to refuse. */
async function startFarCluster() {
  const { cert, key } = await createLoopbackCertificate();
  const held = Promise.withResolvers();
  const far = { status: 200, release: held.resolve };
  const server = createServer({ cert, key }, async (_, response) => {
    if (!far.status) await held.promise;
    response.writeHead(far.status).end('{"metadata":{},"items":[]}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanup.defer(() => server.close().closeAllConnections());
  const description = {
    endpoint: `https://127.0.0.1:${server.address().port}`,
    certificateAuthority: { data: btoa(cert) },
  };
  return Object.assign(far, { description });
}

/** An entry that runs a bundle with its clock ahead, since a deletion cannot be made older. */
function twentyMinutesLater(bundle) {
  const source = `const now = Date.now;
    Date.now = () => now() + 20 * 60_000;
    const real = await import(${JSON.stringify(bundle)});
    export const handler = (event, context) => real.handler(event, { ...context, getRemainingTimeInMillis: () => 60_000 });`;
  writeFileSync(join(out.directory, 'later.mjs'), source);
  return join(out.directory, 'later.mjs');
}

function withThreeSeconds(bundle) {
  const source = `const real = await import(${JSON.stringify(bundle)});
    export const handler = async (event, context) => {
      // A question loads what the sweep needs, which must not use up its time.
      await real.handler({ outrigger: 'rouse', clusters: ['hub'] }, context);
      return real.handler(event, { ...context, getRemainingTimeInMillis: () => 4500 });
    };`;
  writeFileSync(join(out.directory, 'hurried.mjs'), source);
  return join(out.directory, 'hurried.mjs');
}

/** Without `signal`, nothing triggers it. */
function startFunction(part, signal, entryOf = (bundle) => bundle) {
  const { Code, Environment, Timeout } = out.function(part);
  const asset = join(out.directory, `asset.${Code.S3Key.replace('.zip', '')}`);
  const env = {
    OUTRIGGER_SETTINGS: Environment.Variables.OUTRIGGER_SETTINGS.replace('/var/task', asset),
    AWS_ENDPOINT_URL: aws.endpoint,
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: part,
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  const spec = { name: part, ...out.deployment.functions.find(({ name }) => name === part), timeoutSeconds: Timeout };
  const onLine = (line) => lines.push(line.startsWith('{') ? JSON.parse(line) : { message: line });
  const fn = cleanup.use(new LocalFunction(spec, entryOf(join(asset, 'index.mjs')), env, onLine));
  if (signal && (spec.trigger?.type === 'queue' || spec.trigger?.remainders)) {
    // Lambda polls with the function's role.
    const credentials = { accessKeyId: part, secretAccessKey: 'test' };
    const sqs = new Sqs(out.deployment.settings.queueBaseUrl, { endpoint: aws.endpoint, region: REGION, credentials });
    void runTrigger(fn, sqs, signal, (error) => onLine(String(error)));
  }
  return fn;
}

/** Takes each function down every path that calls AWS or emits a metric. */
async function playScenario({ kube, sqs, functions, far }) {
  const outbox = new Outbox(sqs, 'outrigger-test');
  const namespace = await newNamespace(kube);
  const key = (name, reconciler = 'trouble', cluster = 'hub') => ({ reconciler, cluster, namespace, name });
  const logged = (what, test) => until(what, () => lines.some(test));
  const request = (rawPath, token, body = '') =>
    functions.webhook.invoke({
      rawPath,
      rawQueryString: '',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body,
      requestContext: { http: { method: 'POST' } },
    });

  // The reconcilers share one reading of the pause. Each finds only an expired one, and so has to read the tags.
  for (const reconciler of ['work', 'trouble']) {
    await sqs.receive('outrigger-test-pause', { waitSeconds: 0, holdSeconds: 3600 });
    await sqs.send('outrigger-test-pause', [{ MessageBody: JSON.stringify({ v: 1, at: 0, tags: {} }) }]);
    const Records = [recordOf(requestFor(key('absent', reconciler), 'change'))];
    await functions[`reconcile-${reconciler}`].invoke({ Records });
  }

  const names = ['fine', 'failing', 'hopeless', 'overdue', 'alerting', 'lingering'];
  for (const name of names) await kube.create(Trouble, { metadata: { namespace, name }, spec: {} });
  await outbox.enqueue(names.slice(1).map((name) => requestFor(key(name), 'change')));
  const wakeResponse = await request(`/wake/trouble/${namespace}/fine`, tokenOf(SECRET, 'hub', 'wake'));
  const object = { apiVersion: Trouble.apiVersion, kind: 'Trouble', metadata: { namespace, name: 'fine' } };
  const resource = { group: 'test.outrigger.dev', version: 'v1', resource: 'troubles' };
  const review = {
    request: { uid: 'a', operation: 'CREATE', resource, namespace, name: 'fine', object, userInfo: {} },
  };
  await request(
    `/admission/${tokenOf(SECRET, 'hub', 'admission')}`,
    '',
    JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', ...review }),
  );

  await grant(kube, { namespace, name: 'default' }, namespace);
  const manifests = [configMap('app', { a: 'ours' })];
  await kube.create(Work, {
    metadata: { namespace, name: 'app' },
    spec: { manifests, applyStrategy: { whenToApply: 'IfNotDrifted' } },
  });
  await request(`/wake/work/${namespace}/app`, tokenOf(SECRET, 'hub', 'wake'));
  await logged('the Work', ({ name, outcome }) => name === 'app' && outcome === 'ready');
  await kube.patch(ConfigMap, { namespace, name: 'app' }, { data: { a: 'theirs' } });
  await outbox.enqueue([requestFor(key('app', 'work'), 'child')]);
  await logged('drift', ({ DriftedObjects }) => DriftedObjects);

  await logged('the finalizer', ({ name, outcome }) => name === 'lingering' && outcome === 'ready');
  await kube.delete(Trouble, { namespace, name: 'lingering' });
  const later = startFunction('reconcile-trouble', undefined, twentyMinutesLater);
  await later.invoke({ Records: [recordOf(requestFor(key('lingering'), 'check'))] });
  await logged('a stuck deletion', ({ StuckDeletions }) => StuckDeletions);

  await outbox.heartbeat('work', { v: 1, type: 'heartbeat', cluster: 'hub', watching: [] });
  await outbox.delay([timerFor(key('fine'), 'check', Date.now() + 60_000)], Date.now() + 60_000);
  await sqs.send('outrigger-test-timers', [{ MessageBody: 'unreadable' }]);
  await sqs.send('outrigger-test-work.fifo', [
    { MessageBody: 'unreadable', MessageGroupId: 'a', MessageDeduplicationId: 'a' },
  ]);
  for (const queue of ['timers_dead', 'work_dead.fifo', 'trouble_dead.fifo']) {
    await until(`a dead letter in ${queue}`, async () => (await sqs.readState(`outrigger-test-${queue}`)).visible > 0);
  }
  aws.refuseOnce('StartMessageMoveTask');
  await functions.redrive.invoke({}).catch(() => {});
  await functions.redrive.invoke({});

  const sweeps = [await functions.sweep.invoke({ spread: '1s' })];
  await logged('the sweep of the Work', ({ name, causes }) => name === 'app' && causes?.includes('sweep'));
  await functions.sweep.invoke({ outrigger: 'rouse', clusters: ['hub'] });
  // The far clusters never answer this invocation, so it hands them to the sweep's queue.
  far.status = undefined;
  const hurried = await startFunction('sweep', undefined, withThreeSeconds).invoke({});
  far.status = 200;
  far.release();
  await until('the rest of the sweep', () => lines.filter(({ Sweeps }) => Sweeps).length === 2);
  far.status = 401;
  sweeps.push(await functions.sweep.invoke({}));
  await outbox.enqueue(
    ['work', 'trouble'].flatMap((reconciler) =>
      ['far', 'other'].map((cluster) => requestFor(key('fine', reconciler, cluster), 'change')),
    ),
  );
  await until(
    'both to find it unreachable',
    () =>
      new Set(
        lines
          .filter(({ outcome, cluster }) => cluster && outcome === 'unrecorded')
          .map(({ reconciler, cluster }) => reconciler + cluster),
      ).size === 4,
  );

  const fine = await kube.get(Trouble, { namespace, name: 'fine' });
  await new FleetPause(sqs, 'outrigger-test').pause(undefined, new Date().toISOString());
  await until('the fleet pause', async () => {
    await outbox.enqueue([requestFor(key('fine'), 'change')]);
    return lines.some(({ Reconciles, outcome }) => Reconciles && outcome === 'braked');
  });
  return { wakeResponse, sweeps, hurried, fine };
}

beforeAll(async () => {
  const starting = startCluster();
  cleanup.defer(async () => (await starting).stop());
  out = cleanup.use(await synthesise(config));
  const { kube, kubeconfig } = await starting;
  await Promise.all([Work, Trouble].map((resource) => installCrd(kube, resource)));
  await newNamespace(kube, 'outrigger-system');
  const server = cleanup.use(new EmbeddedSqs());
  await server.listen();
  const sqs = server.connect();
  await createQueues(sqs, out.deployment.functions);
  const far = await startFarCluster();
  const flatten = ['config', 'view', '--minify', '--flatten', '--kubeconfig', kubeconfig];
  const { stdout: stored } = await run(await findProgram('kubectl'), flatten);
  const secrets = { 'kube/hub': stored, 'outrigger-test/webhook/hub': SECRET };
  aws = cleanup.use(await startRecorder({ sqs: server, secrets, eksCluster: far.description }));
  const stopping = new AbortController();
  const functions = Object.fromEntries(PARTS.map((part) => [part, startFunction(part, stopping.signal)]));
  cleanup.defer(() => stopping.abort());
  outcome = await playScenario({ kube, sqs, functions, far }).catch((error) => {
    const told = lines.filter(({ level }) => level !== 'INFO').map(({ message, detail }) => `${message}: ${detail}`);
    throw new Error([error.message, ...new Set(told)].join('\n'));
  });
});
afterAll(() => cleanup.disposeAsync());

it('handles events outside the checkout, from the webhook to status', () => {
  expect(out.directory).not.toContain(root);
  expect(outcome.wakeResponse.statusCode).toBe(200);
  expect(conditionOf(outcome.fine, 'Ready').status).toBe('True');
  expect(outcome.sweeps).toMatchObject([
    { objects: 7, failures: [] },
    { objects: 7, failures: Array(4).fill({ cluster: expect.stringMatching(/far|other/) }) },
  ]);
  expect(outcome.hurried).toMatchObject({ failures: [], continuedClusters: 2 });
});

it.each(PARTS)('gives %s a role that allows each call that it makes, and no other action', (part) => {
  const statements = out.statementsOf(`outrigger-test-${part}`);
  const calls = aws.callsOf(part);
  expect(calls.filter(({ action, resource }) => !allows(statements, action, resource))).toEqual([]);

  const byLambda = [
    'logs:CreateLogStream',
    'logs:PutLogEvents',
    ...(/^(reconcile|relay|sweep)/.test(part) ? ['sqs:GetQueueAttributes'] : []),
  ];
  // Only an instance that loses a race for the shared reading of the pause needs this.
  const byChance = part.startsWith('reconcile') ? ['sqs:ChangeMessageVisibility'] : [];
  expect(new Set(statements.flatMap(({ Action }) => Action))).toEqual(
    new Set([...calls.map(({ action }) => action), ...byLambda, ...byChance]),
  );
});

/**
 * All reconcilers share one runtime and all clusters are treated alike, so a metric for any of the
 * test's reconcilers or clusters counts for the others too.
 */
const anyOfOurs = { reconciler: ['work', 'trouble'], cluster: ['hub', 'far', 'other'] };
const idOf = (namespace, name, dimensions) =>
  [
    namespace,
    name,
    ...dimensions.map(([key, value]) => (anyOfOurs[key]?.includes(value) ? key : `${key}=${value}`)).sort(),
  ].join(' ');
const emitted = () =>
  lines.flatMap((line) =>
    (line._aws?.CloudWatchMetrics ?? []).flatMap(({ Namespace, Dimensions, Metrics }) =>
      Dimensions.flatMap((keys) =>
        Metrics.map(({ Name }) => ({ Namespace, Name, dimensions: keys.map((key) => [key, line[key]]) })),
      ),
    ),
  );

it('emits every metric of ours that an alarm reads, with the same dimensions', () => {
  const read = out
    .all('CloudWatch::Alarm')
    .flatMap(metricsOf)
    .filter(({ Namespace }) => !Namespace.startsWith('AWS/'))
    .map(({ Namespace, MetricName, Dimensions }) =>
      idOf(
        Namespace,
        MetricName,
        Dimensions.map(({ Name, Value }) => [Name, Value]),
      ),
    );
  const seen = new Set(emitted().map(({ Namespace, Name, dimensions }) => idOf(Namespace, Name, dimensions)));
  expect(new Set(read).size).toBe(11);
  expect([...new Set(read).difference(seen)]).toEqual([]);
});

it('emits exactly the metrics that the dashboard searches for', () => {
  const searches = JSON.parse(out.all('CloudWatch::Dashboard')[0].DashboardBody)
    .widgets.flatMap(({ properties }) => properties.metrics ?? [])
    .flatMap(([{ expression }]) => expression ?? []);
  const searched = searches.map((search) => {
    const [, namespace, keys, name, service] =
      /^SEARCH\('\{(\w+),([\w,]+)\} MetricName="(\w+)" service="([\w-]+)"', '\w+'\)$/.exec(search);
    return [namespace, name, service, ...keys.split(',').sort()].join(' ');
  });
  const seen = emitted().map(({ Namespace, Name, dimensions }) => {
    const values = Object.fromEntries(dimensions);
    return [Namespace, Name, values.service, ...Object.keys(values).sort()].join(' ');
  });
  expect(new Set(searched)).toEqual(new Set(seen));
});

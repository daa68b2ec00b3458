// The fleet pause, `wake`, `verify` and `doctor` on the embedded stack. The sweep and the scheduled redrive are
// off, so that neither can hide a lost reconcile request.
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DeleteQueueCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { ClusterRole, ConfigMap, CustomResourceDefinition, crdOf, Lease, Namespace } from '../../lib/api/index.ts';
import { FALLBACK_PERIOD_MS, nextSlot } from '../../lib/core/schedule.ts';
import { DOCTOR_PROBE, HEARTBEAT_LEASE } from '../../lib/core/settings.ts';
import { SETTINGS_METADATA } from '../../lib/deploy/names.ts';
import { functionsOf } from '../../lib/deploy/topology.ts';
import { probeKey, stampProbe } from '../../lib/doctor/function/probe.ts';
import { createQueues } from '../../lib/local/aws/embedded-sqs.ts';
import { until } from '../../lib/local/until.ts';
import { FleetPause } from '../../lib/queue/fleet-pause.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { startCloudFormation } from '../support/aws/cloudformation.ts';
import { startCloudWatch } from '../support/aws/cloudwatch.ts';
import { run } from '../support/commands.ts';
import { configMap, grant, newNamespace } from '../support/objects.ts';
import { startTestStack } from '../support/stack.ts';

let t;
let edge;
beforeAll(async () => {
  t = await startTestStack({
    clusters: ['hub', 'edge'],
    events: { hub: 'forwarder', edge: 'admission' },
    kubelet: false,
    settings: { maxAttempts: 1, redriveEvery: 'off', sweepEvery: 'off' },
  });
  edge = t.stack.members[1].cluster.client();
});
afterAll(() => t?.stop());

/** As somebody with no way into any cluster. */
const outrigger = (words, env = {}) =>
  run(join(t.stack.bin, 'outrigger'), words.split(' '), {
    env: { ...t.stack.env, KUBECONFIG: scratch('none'), ...env },
  });
const scratch = (file) => join(dirname(t.stack.env.OUTRIGGER_SETTINGS), file);

describe('the fleet pause', () => {
  /** Works on the hub, each of which keeps one ConfigMap in its cluster. Their timers next fire in about ten seconds. */
  async function startWorks(...clusters) {
    const namespace = await t.team();
    await grant(edge, { namespace: await newNamespace(edge, namespace), name: 'default' }, namespace);
    const dueIn = (name) =>
      nextSlot({ reconciler: 'work', cluster: 'hub', namespace, name }, FALLBACK_PERIOD_MS, Date.now()) - Date.now();
    const names = Array.from({ length: 1000 }, (_, n) => `w${n}`).filter(
      (name) => Math.abs(dueIn(name) - 10_000) < 500,
    );
    const starting = clusters.map(async (cluster, index) => {
      const name = names[index];
      const work = await t.work(namespace, [configMap(name, { n: '1' })], { cluster }, name);
      // Left in place, its next timer would make a dead letter once another test has stopped its cluster.
      onTestFinished(() => t.remove(work, 90_000));
      await t.reaches(work, 'Ready');
      return {
        ...work,
        set: (n) => t.kube.patch(Work, work.metadata, { spec: { manifests: [configMap(name, { n })] } }),
        value: async () => (await (cluster === 'hub' ? t.kube : edge).get(ConfigMap, work.metadata))?.data.n,
        wasPaused: () => t.reconcilesOf(work).some(({ outcome }) => outcome === 'braked'),
      };
    });
    return Promise.all(starting);
  }
  const valuesOf = (works) => Promise.all(works.map((work) => work.value()));

  it('stops changes to one cluster only, and resume makes them without waiting for a timer', async () => {
    const works = await startWorks('hub', 'edge');
    const [toHub, toEdge] = works;
    expect(await outrigger('pause --cluster edge')).toMatchObject({ code: 0 });
    await Promise.all(works.map((work) => work.set('2')));
    await t.reaches(toHub, 'Ready');
    await expect.poll(toEdge.wasPaused).toBe(true);
    expect(await valuesOf(works)).toEqual(['2', '1']);
    expect((await outrigger('doctor --cluster edge')).stdout).toMatch(
      /warning +brake +edge\n.*\n +Fix: outrigger resume --cluster edge/,
    );
    expect(await edge.get(ConfigMap, DOCTOR_PROBE)).toBeUndefined();

    using _ = t.withoutTrigger('relay');
    expect((await outrigger('resume --cluster edge')).stdout).toContain('Resumed changes to edge');
    await expect.poll(() => valuesOf(works)).toEqual(['2', '2']);
  });

  it('stops edits, repairs and deletions everywhere, and keeps their reconcile requests', async () => {
    const works = await startWorks('edge', 'hub', 'hub');
    const [edited, drifted, deleted] = works;
    await outrigger('pause');
    await Promise.all([
      edited.set('2'),
      t.kube.delete(ConfigMap, drifted.metadata),
      t.kube.delete(Work, deleted.metadata),
    ]);
    await expect.poll(() => works.every((work) => work.wasPaused())).toBe(true);
    expect([await valuesOf(works), await t.deadLetters()]).toEqual([['1', undefined, '1'], []]);

    // Not by the command, which reconciles every object. Only the kept requests can cause the changes.
    await new FleetPause(t.stack.sqs, 'outrigger').resume([undefined]);
    await expect.poll(() => valuesOf(works), { timeout: 90_000 }).toEqual(['2', '1', undefined]);
  });
});

it('reconciles on `wake` an object that nothing else would, and refuses one that is not there', async () => {
  const namespace = await newNamespace(t.kube);
  const work = await t.reaches(await t.work(namespace, [configMap('c')]), 'Stalled');
  await grant(t.kube, { namespace, name: 'default' }, namespace);
  expect(await outrigger(`wake work/ap -n ${namespace}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`There is no Work ${namespace}/ap on hub`),
  });
  const { stdout } = await outrigger(`wake work/app -n ${namespace}`);
  await t.reaches(work, 'Ready');
  expect((await outrigger(/until a redrive: outrigger (.*)/.exec(stdout)[1])).stdout).toContain('Moved 1 dead letter');
});

describe('verify', () => {
  const verify = (flags, env = {}) =>
    outrigger(`verify --json ${flags}`, { KUBECONFIG: t.stack.env.KUBECONFIG, ...env });
  const stepsIn = ({ stdout }) => JSON.parse(stdout).map(({ step, status }) => `${step} ${status}`);
  async function expectNothingLeft({ stderr }) {
    const [name] = /outrigger-verify-\w+/.exec(stderr);
    const left = [await t.kube.list(Work, { namespace: name }), await t.kube.list(ConfigMap, { namespace: name })];
    expect([...left, await t.deadLetters({ metadata: { namespace: name, name } })]).toEqual([[], [], []]);
    expect((await t.kube.get(Namespace, { name }))?.status.phase).not.toBe('Active');
  }

  it('proves a change, a failure, its dead letter, the alarm and the redrive, and cleans up', async () => {
    const metadata = { [SETTINGS_METADATA]: JSON.stringify(t.stack.settings) };
    using cloud = await startCloudFormation({ prod: { region: 'us-east-1', metadata } });
    using cloudWatch = await startCloudWatch(t.stack.sqs, 'outrigger/work/dead-letters', 'outrigger-work_dead.fifo');
    const env = { ...cloud.env, ...cloudWatch.env };
    expect(await verify('--stack prod', env)).toMatchObject({ code: 2, stderr: expect.stringContaining('add --yes') });
    const result = await verify('--stack prod --yes', env);
    expect([result.code, stepsIn(result)], result.stderr).toEqual([
      0,
      ['change ok', 'failure ok', 'dead-letter ok', 'alarm ok', 'redrive ok', 'clean-up ok'],
    ]);
    await expectNothingLeft(result);
  });

  it('fails at the first step that does not work, and leaves nothing behind all the same', async () => {
    using _ = t.withoutTrigger('reconcile-work');
    const result = await verify('--timeout 1s');
    expect([result.code, stepsIn(result)]).toEqual([1, ['change failed', 'clean-up ok']]);
    expect(result.stderr).toMatch(/No function has reconciled Work.*Run: outrigger doctor --cluster hub/s);
    await expectNothingLeft(result);
  });
});

describe('doctor', () => {
  const findings = async (flags) => JSON.parse((await outrigger(`doctor --json ${flags}`)).stdout);
  /** All that is neither sound nor skipped. Asked again if need be, since a short time-out can fail a sound hop. */
  const finds = (flags, ...expected) =>
    expect
      .poll(
        async () =>
          (await findings(flags))
            .filter(({ status }) => status !== 'ok' && status !== 'skipped')
            .map(({ status, hop, subject, detail, fix }) => `${status} ${hop} ${subject}: ${detail} ${fix}`),
        { timeout: 90_000 },
      )
      .toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  /** A forwarder sends a heartbeat when it starts, which replaces the one that a test has falsified. */
  async function restartForwarder() {
    const renewedAt = async () => (await t.kube.get(Lease, HEARTBEAT_LEASE)).spec.renewTime;
    await t.stack.forwarders.get('hub').stop();
    const before = await renewedAt();
    await t.stack.forwarders.get('hub').start();
    await until('a new heartbeat', async () => (await renewedAt()) !== before);
  }
  function spoil(file, edit) {
    const before = readFileSync(scratch(file), 'utf8');
    writeFileSync(scratch(file), edit(before));
    onTestFinished(() => writeFileSync(scratch(file), before));
  }

  it('passes every hop of a deployment that it finds by its stack', async () => {
    const clusters = t.stack.settings.clusters.map(({ access: _, ...cluster }) => cluster);
    const metadata = { [SETTINGS_METADATA]: JSON.stringify({ ...t.stack.settings, clusters }) };
    using cloud = await startCloudFormation({ prod: { region: 'us-east-1', metadata } });
    const { code, stdout } = await outrigger('doctor --stack prod', cloud.env);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/No fault was found: 1 check skipped.\n$/)]);
    expect(stdout).toMatch(
      /ok +heartbeat +hub: .*ok +probe +work queue.*ok +probe +work timers.*ok +probe +hub events, edge events/s,
    );
    expect(t.lines.filter(({ name }) => name === 'outrigger-probe')).toEqual([]);
  });

  it('starts no loop with its stamps', async () => {
    const member = t.stack.members[0];
    const request = requestFor(probeKey('work', 'hub'), 'child');
    const stamp = async () => {
      await stampProbe({}, member.cluster, request, AbortSignal.timeout(30_000));
      return t.kube.get(ConfigMap, DOCTOR_PROBE);
    };
    const launched = new Date().toISOString();
    await t.kube.apply(ConfigMap, { metadata: DOCTOR_PROBE, data: { launched } });
    const stamped = await stamp();
    expect([stamped.data['work.event'], await stamp()]).toEqual([launched, stamped]);
  });

  it('names a function that does not start', async () => {
    spoil('redrive.json', () => '{');
    await t.stack.functions.get('redrive').endInstances();
    await finds('--no-probe', /^broken functions redrive: It fails: .*redrive.log/);
  });

  it("checks the functions' credentials, each its own", async () => {
    spoil('sweep.kubeconfig', (text) => text.replaceAll('eyJ', 'bad'));
    await finds('--no-probe --cluster edge', /^broken credentials edge: sweep: .*401.*kubeconfig for edge/);
  });

  it('names a right that is missing', async () => {
    const role = { name: 'outrigger-dev-reconcile-work' };
    const { rules } = await edge.get(ClusterRole, role);
    await edge.patch(ClusterRole, role, {
      rules: rules.filter(({ resources }) => !resources.includes('works/status')),
    });
    onTestFinished(() => edge.patch(ClusterRole, role, { rules }));
    await finds(
      '--no-probe',
      /^broken rbac edge: reconcile-work may not: patch works.outrigger.dev\/status\. .*`outrigger dev` installs/,
    );
  });

  it('names a CRD that is out of date, or missing', async () => {
    const crd = { name: 'works.outrigger.dev' };
    const path = '/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/inventory';
    onTestFinished(() => edge.apply(CustomResourceDefinition, crdOf(Work)));
    await edge.patch(CustomResourceDefinition, crd, [{ op: 'remove', path }]);
    await finds('--no-probe', /^broken crds edge: .*drops status.inventory\./);
    await edge.delete(CustomResourceDefinition, crd);
    await finds('--no-probe', /^broken crds edge: works.outrigger.dev is not served/);
  });

  it('names a CRD that is not ours, and advises installing nothing over it', async () => {
    const crd = crdOf(Work);
    const [version] = crd.spec.versions;
    const schema = { openAPIV3Schema: { type: 'object', properties: { spec: { type: 'object' } } } };
    onTestFinished(() => edge.apply(CustomResourceDefinition, crd));
    const versions = [{ ...version, schema, selectableFields: undefined }];
    await edge.apply(CustomResourceDefinition, { ...crd, spec: { ...crd.spec, versions } });
    await finds('--no-probe', /^broken crds edge: works.outrigger.dev is a CRD that Outrigger did not make. Leave/);
  });

  it('names a queue that is not read, and does not blame the forwarder behind it', async () => {
    onTestFinished(restartForwarder);
    using _ = t.withoutTrigger('reconcile-work');
    await t.kube.patch(Lease, HEARTBEAT_LEASE, { spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
    await finds('--timeout 1s', /^broken probe work queue: .*outrigger-work.fifo did not reach reconcile-work/);
  });

  it('names a forwarder that has stopped, and one that is out of date', async () => {
    onTestFinished(restartForwarder);
    await t.stack.forwarders.get('hub').stop();
    await expect.poll(() => t.stack.sqs.readState('outrigger-work.fifo')).toMatchObject({ visible: 0, inFlight: 0 });
    await t.kube.patch(Lease, HEARTBEAT_LEASE, { spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
    await finds(
      '--cluster hub --timeout 2s',
      /^broken heartbeat hub: The last one arrived .*hub-forwarder.log/,
      /^broken probe hub events: .*not passed on by its forwarder/,
    );
    const old = { v: 1, type: 'heartbeat', cluster: 'hub', version: '0.0.1', watching: ['works.outrigger.dev'] };
    await new Outbox(t.stack.sqs, 'outrigger').heartbeat('work', old);
    await finds(
      '--no-probe --cluster hub',
      /^broken heartbeat hub: .*did not watch .*deployments.apps/,
      /^warning heartbeat hub: .* 0.0.1/,
    );
  });

  it('names a relay that does not run, and does not blame the admission webhook behind it', async () => {
    using _ = t.withoutTrigger('relay');
    await finds('--cluster edge --timeout 2s', /^broken probe work timers: .*relay.log/);
  });

  it('names a cluster that is down, and a queue that is gone', async () => {
    const { controlPlane } = t.stack.members[1];
    onTestFinished(async () => {
      await createQueues(t.stack.sqs, functionsOf(t.stack.settings));
      await controlPlane.startApiServer();
    });
    await controlPlane.stopApiServer();
    await t.stack.sqs.client.send(new DeleteQueueCommand({ QueueUrl: t.stack.sqs.url('outrigger-timers_dead') }));
    await finds(
      '--cluster edge',
      /^broken queues outrigger-timers_dead/,
      /^broken credentials edge: reconcile-work, sweep: .*cannot be reached.*route/,
    );
    expect(await outrigger('doctor --cluster edge')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('Broken at queues (outrigger-timers_dead).'),
    });
  });
});

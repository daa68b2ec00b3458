import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import teams from '../../examples/teams/controller.ts';
import { ClusterRole, ConfigMap, CustomResourceDefinition, Lease, Pod, ServiceAccount } from '../../lib/api/index.ts';
import { failureMetadataOf, resourceInstalledFor } from '../../lib/core/failure-record.ts';
import { ADMISSION_PROBE } from '../../lib/core/settings.ts';
import { loadDeployment } from '../../lib/deploy/config/file.ts';
import { ValidatingWebhookConfiguration } from '../../lib/deploy/manifests/admission.ts';
import { manifestsOf } from '../../lib/deploy/manifests/manifests.ts';
import { agentVariablesFor } from '../../lib/events/forwarder/pod-identity.ts';
import { fromKubeconfig } from '../../lib/kube/auth/credentials.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { findProgram } from '../../lib/launcher/programs.mjs';
import { until } from '../../lib/local/until.ts';
import work from '../../lib/reconcilers/work/reconciler.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { installCrd, startCluster } from '../support/cluster/cluster.ts';
import { runPod } from '../support/cluster/pod.ts';
import { startIdentities } from '../support/cluster/pod-identity.ts';
import { outrigger, run } from '../support/commands.ts';
import { conditionOf, configMap, newNamespace } from '../support/objects.ts';
import { startRuntime } from '../support/runtime.ts';
import { serveWebhook } from '../support/webhook.ts';

const SYSTEM = 'outrigger-system';
const CONFIG = {
  impersonation: { serviceAccounts: ['deployer', 'on'] },
  deployers: [
    { namespace: 'platform', serviceAccount: 'deployer', clusterRole: 'admin' },
    { namespace: 'no', serviceAccount: 'on', rules: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get'] }] },
  ],
  stages: {
    prod: {
      account: '111111111111',
      region: 'us-east-1',
      hub: 'hub',
      webhook: {},
      clusters: [
        { name: 'hub', eks: { region: 'eu-west-1', identity: 'irsa', oidcIssuer: 'https://oidc.example.com/id/1' } },
        { name: 'edge', secret: { id: 'edge' }, variables: { domain: 'edge.example.com' } },
        { name: 'other', eks: {}, events: 'admission' },
        { name: 'associated', eks: {} },
      ],
    },
  },
};

let real, config, deployment, hubYaml;
/** The manifests that the cluster was given last. Undefined if a test has removed them. */
let installed;
const kubectl = async (args, input = '') =>
  run(await findProgram('kubectl'), ['--kubeconfig', real.kubeconfig, '--cache-dir', real.directory, ...args], {
    input,
  });
const objectsIn = (yaml) => parseAllDocuments(yaml).map((document) => document.toJS());

async function manifests(cluster, flags = [], env = {}) {
  const { code, stdout, stderr } = await outrigger(['manifests', '--config', config, '--cluster', cluster, ...flags], {
    env,
  });
  expect(code, stderr).toBe(0);
  return stdout;
}

/** Fails on any warning too, such as one from Pod Security admission. */
async function apply(yaml) {
  installed = yaml;
  expect(await kubectl(['apply', '--server-side', '-f', '-'], yaml)).toMatchObject({ code: 0, stderr: '' });
  return yaml;
}

/**
 * Waits for the pod that Kubernetes' own controllers create from the Deployment in these manifests.
 */
function podOf(yaml) {
  const { template } = objectsIn(yaml).find(({ kind }) => kind === 'Deployment').spec;
  const fingerprint = ({ metadata, spec }) => JSON.stringify([metadata.annotations, spec.containers[0].args]);
  return until('the pod', async () =>
    (await real.kube.list(Pod, { namespace: SYSTEM })).find((pod) => fingerprint(pod) === fingerprint(template)),
  );
}

async function can(who, verb, resource, { namespace = 'team', name = undefined } = {}) {
  const [, plural, group = '', subresource] = /^(\w+)\.?([\w.]*)\/?(\w*)$/.exec(resource);
  const subject = typeof who === 'string' ? { user: `system:serviceaccount:${who}` } : { user: 'someone', ...who };
  const spec = { ...subject, resourceAttributes: { verb, group, resource: plural, subresource, namespace, name } };
  const path = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
  return (await real.cluster.connection.json({ method: 'POST', path, body: { spec } })).status.allowed;
}

/** The deployment's queues, secrets and webhook on loopback, and the variables that point an AWS SDK at them. */
async function startAws() {
  const { queueBaseUrl: _, ...settings } = deployment.settings;
  const served = await serveWebhook([], settings);
  const env = { ...served.server.env, AWS_ENDPOINT_URL_SECRETS_MANAGER: served.secrets.endpoint };
  const expectRequestFrom = async (cluster) => {
    const namespace = await newNamespace(real.kube);
    await real.kube.create(Work, { metadata: { namespace, name: 'app' }, spec: { manifests: [configMap('a')] } });
    const request = { reconciler: 'work', cluster, namespace, name: 'app' };
    const queued = [];
    const receive = async () => {
      const messages = await served.sqs.receive('outrigger-prod-work.fifo', { waitSeconds: 0 });
      queued.push(...messages.map(({ Body }) => JSON.parse(Body)));
      return queued;
    };
    // The webhook sends an admission's request to the timer queue, and no relay runs here to pass
    // it on.
    await expect
      .poll(cluster === 'other' ? () => served.sent : receive)
      .toContainEqual(expect.objectContaining(request));
  };
  const authority = join(real.directory, 'webhook.crt');
  writeFileSync(authority, served.url.certificate);
  return { ...served, env, expectRequestFrom, flags: ['--webhook-url', served.url.url, '--webhook-ca', authority] };
}

beforeAll(async () => {
  real = await startCluster();
  config = join(real.directory, 'outrigger.config.ts');
  writeFileSync(config, `export default ${JSON.stringify(CONFIG)};`);
  deployment = await loadDeployment({ file: config });
  hubYaml = await manifests('hub');
});
// The tests share one cluster. Each starts with the hub's manifests, whatever the one before installed or removed.
beforeEach(async () => {
  if (installed === hubYaml) return;
  await apply(hubYaml);
  await until('the CRDs', () => real.kube.list(Work));
});
afterAll(() => real?.stop());

describe('an EKS cluster with a forwarder', () => {
  // Nothing here injects anything into a pod, as when EKS misses one.
  it.for([
    ['IRSA', 'hub'],
    ['Pod Identity', 'associated'],
  ])(
    "runs the ConfigMap's bundle, gets its role by %s once that is granted, sends to SQS, and stops on SIGTERM",
    async ([, cluster]) => {
      const { env, expectRequestFrom, sent } = await startAws();
      const { url, admit } = await startIdentities(deployment.clusters[0].forwarderRoleArn);
      const yaml = cluster === 'hub' ? hubYaml : await apply(await manifests(cluster));
      const forwarder = await runPod(real, await podOf(yaml), {
        env: { AWS_ENDPOINT_URL: env.AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_STS: url },
        agent: url,
      });
      await expect.poll(() => forwarder.output).toContain('A heartbeat was refused');
      admit();
      await expect.poll(() => forwarder.probe('readinessProbe')).toBe('ok');
      expect(await forwarder.probe('livenessProbe')).toBe('ok');
      await expectRequestFrom(cluster);
      const watching = expect.arrayContaining(['works.outrigger.dev', 'deployments.apps']);
      await expect.poll(() => sent).toContainEqual(expect.objectContaining({ type: 'heartbeat', watching }));
      forwarder.child.kill('SIGTERM');
      expect(await forwarder.exited).toBe(0);
    },
  );

  it('has a bundle that leaves a quarter of a ConfigMap free, and settings that name no other cluster', async () => {
    const dataOf = async (name) => (await real.kube.get(ConfigMap, { namespace: SYSTEM, name })).data;
    expect(Buffer.byteLength((await dataOf('outrigger-forwarder-code'))['forwarder.mjs'])).toBeLessThan(768 * 1024);
    expect((await dataOf('outrigger-forwarder'))['settings.json']).not.toMatch(/edge|other/);
  });

  it('keeps its bundle intact through kustomize, and its CRDs from being pruned', async () => {
    writeFileSync(join(real.directory, 'all.yaml'), hubYaml);
    writeFileSync(join(real.directory, 'kustomization.yaml'), 'resources: [all.yaml]');
    const built = join(real.directory, 'built.yaml');
    expect(await kubectl(['kustomize', real.directory, '-o', built])).toMatchObject({ code: 0 });
    const objects = objectsIn(readFileSync(built, 'utf8'));
    const bundleIn = (list) => list.find(({ data }) => data?.['forwarder.mjs']).data['forwarder.mjs'];
    expect(bundleIn(objects) === bundleIn(await real.kube.list(ConfigMap, { namespace: SYSTEM }))).toBe(true);
    const crds = objects.filter(({ kind }) => kind === 'CustomResourceDefinition');
    expect(crds.map(({ metadata }) => metadata.annotations['kustomize.toolkit.fluxcd.io/prune'])).toEqual(
      Array(8).fill('disabled'),
    );
  });

  it('lets only Work, Bundle and EnvironmentRequest impersonate', () => {
    const roles = objectsIn(hubYaml).filter(({ rules }) => rules?.some(({ verbs }) => verbs.includes('impersonate')));
    expect(roles.map(({ metadata }) => metadata.name)).toEqual([
      'outrigger-reconcile-environment-request',
      'outrigger-reconcile-work',
      'outrigger-reconcile-bundle',
    ]);
  });

  it('has a locked-down pod with limits, and its IRSA role', async () => {
    const { spec } = await podOf(hubYaml);
    expect(spec.securityContext).toMatchObject({ runAsNonRoot: true });
    expect(spec.containers[0]).toMatchObject({
      image: 'node:24-alpine',
      env: expect.arrayContaining([{ name: 'AWS_REGION', value: 'us-east-1' }]),
      securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false },
      resources: { limits: { cpu: '1', memory: '512Mi' } },
    });
    const { metadata } = await real.kube.get(ServiceAccount, { namespace: SYSTEM, name: spec.serviceAccountName });
    expect(metadata.annotations['eks.amazonaws.com/role-arn']).toBe(deployment.clusters[0].forwarderRoleArn);
  });

  it("leaves the pod's user to OpenShift, and finds the Pod Identity agent by the pod's IP family", async () => {
    const [, , , associated] = deployment.clusters;
    const cluster = { ...associated, openShift: true };
    const { spec } = (await manifestsOf(deployment, cluster, { image: 'a' })).at(-1).spec.template;
    expect(spec.securityContext).toEqual({ runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } });
    const env = Object.fromEntries(spec.containers[0].env.map(({ name, value }) => [name, value]));
    const uriAt = (POD_IP) => ({ ...env, ...agentVariablesFor({ ...env, POD_IP }) }).AWS_CONTAINER_CREDENTIALS_FULL_URI;
    expect(['10.0.0.7', '2001:db8::7'].map(uriAt)).toEqual([
      'http://169.254.170.23/v1/credentials',
      'http://[fd00:ec2::23]/v1/credentials',
    ]);
  });

  it('gives each part, each deployer and each tenant its own rights and no more', async () => {
    await newNamespace(real.kube, 'team');
    for (const role of ['view', 'edit', 'worker'])
      await kubectl([
        '-n',
        'team',
        'create',
        'rolebinding',
        role,
        `--clusterrole=outrigger-${role}`,
        `--group=${role}`,
      ]);
    const [forwarder, works] = [`${SYSTEM}:outrigger-forwarder`, 'works.outrigger.dev'];
    const group = (name) => ({ groups: [name] });
    const [reconciler, sweep] = [group('outrigger-prod-reconcile-work'), group('outrigger-prod-sweep')];
    await until('the last binding', () => can(group('worker'), 'get', 'operations.outrigger.dev'));
    const table = [
      [true, forwarder, 'watch', works],
      [false, forwarder, 'get', works],
      [false, forwarder, 'patch', `${works}/status`],
      [true, sweep, 'list', works],
      [false, sweep, 'patch', works],
      [true, reconciler, 'patch', `${works}/status`],
      [false, reconciler, 'patch', 'operations.outrigger.dev/status'],
      [false, reconciler, 'create', 'deployments.apps'],
      [true, reconciler, 'impersonate', 'serviceaccounts', { name: 'deployer' }],
      [false, reconciler, 'impersonate', 'serviceaccounts', { name: 'default' }],
      [false, group('outrigger-prod-reconcile-operation'), 'impersonate', 'serviceaccounts', { name: 'deployer' }],
      [false, group('outrigger-prod-webhook'), 'list', works],
      [true, 'platform:deployer', 'create', 'deployments.apps'],
      [false, 'team:deployer', 'create', 'deployments.apps'],
      [true, 'no:on', 'get', 'configmaps'],
      [false, 'no:on', 'create', 'configmaps'],
      [true, group('edit'), 'create', works],
      [false, group('edit'), 'create', works, { namespace: 'default' }],
      [false, group('edit'), 'patch', `${works}/status`],
      [false, group('edit'), 'update', 'operations.outrigger.dev/status'],
      [true, group('view'), 'list', works],
      [false, group('view'), 'create', works],
      [true, group('worker'), 'patch', 'operations.outrigger.dev/status'],
      [false, group('worker'), 'create', 'operations.outrigger.dev'],
      // It is bound to Kubernetes' own `admin`.
      [false, 'platform:deployer', 'create', works],
    ];
    expect(await Promise.all(table.map(async ([, ...question]) => [await can(...question), ...question]))).toEqual(
      table,
    );
  });
});

describe('a cluster outside EKS', () => {
  it("runs the Dockerfile's bundle, signs with the Secret's token, and takes a rotated one with no restart", async () => {
    const { env, flags, expectRequestFrom, secrets, clock, logged } = await startAws();
    const directory = join(real.directory, 'image');
    expect((await outrigger(['image', directory])).code).toBe(0);
    const dockerfile = readFileSync(join(directory, 'Dockerfile'), 'utf8');
    const [, source, target] = /^COPY (\S+) (\S+)$/m.exec(dockerfile);
    const entrypoint = JSON.parse(/^ENTRYPOINT (.*)$/m.exec(dockerfile)[1]);
    const image = { entrypoint, files: { [target]: readFileSync(join(directory, source)) } };

    const yaml = await apply(await manifests('edge', [...flags, '--image', 'team/forwarder:1'], env));
    expect(yaml).not.toContain('forwarder.mjs');
    const pod = await podOf(yaml);
    expect(pod.spec.containers[0].image).toBe('team/forwarder:1');
    const forwarder = await runPod(real, pod, { image });
    await expectRequestFrom('edge');

    for (const _ of ['current', 'previous']) secrets.put('outrigger-prod/webhook/edge');
    clock.aheadMs = 60_000;
    const requested = expectRequestFrom('edge');
    await expect.poll(() => forwarder.probe('readinessProbe')).toContain('The signature is wrong');
    const only = await apply(await manifests('edge', [...flags, '--credential', 'only'], env));
    expect(objectsIn(only).map(({ kind }) => kind)).toEqual(['Secret']);
    await forwarder.mount();
    await requested;
    expect(logged.at(-1)).toMatchObject({ route: 'events', cluster: 'edge', status: 200 });
  });

  it("gets a kubeconfig, free of the caller's credentials, with which a Work is reconciled as a deployer", async () => {
    const print = () => outrigger(['kubeconfig', '--kubeconfig', real.kubeconfig, '--context', 'hub']);
    await kubectl(['-n', SYSTEM, 'delete', 'secret', 'outrigger-functions', '--ignore-not-found']);
    expect(await print()).toMatchObject({ code: 1, stderr: expect.stringContaining('apply `outrigger manifests`') });

    await apply(await manifests('edge', ['--events', 'none']));
    const { stdout, stderr } = await print();
    expect(stderr).toContain('Lambda cannot reach');
    expect(stdout).not.toContain(real.controlPlane.admin.user.token);
    expect(stdout).not.toContain(real.directory);
    const kubeconfig = join(real.directory, 'functions');
    writeFileSync(kubeconfig, stdout);

    const namespace = await newNamespace(real.kube, 'platform');
    const spec = { serviceAccountName: 'deployer', manifests: [configMap('page', { a: '1' })] };
    const object = await real.kube.create(Work, { metadata: { namespace, name: 'app' }, spec });
    const runtime = await startRuntime(work, [new Cluster('hub', fromKubeconfig({ kubeconfig }))]);
    await runtime.deliver(runtime.requestAbout(object));
    expect(conditionOf(await real.kube.get(Work, object.metadata), 'Ready')).toMatchObject({ status: 'True' });
  });
});

describe('a cluster whose events come through admission', () => {
  it('has no pod, and a webhook that fails open, is never sent a Secret, and that the API server calls', async () => {
    const { env, flags, expectRequestFrom, sent } = await startAws();
    const objects = objectsIn(await apply(await manifests('other', flags, env)));
    expect([...new Set(objects.map(({ kind }) => kind))].sort().join(' ')).toBe(
      'ClusterRole ClusterRoleBinding CustomResourceDefinition Lease Namespace ValidatingWebhookConfiguration',
    );
    const { webhooks } = objects.at(-1);
    for (const webhook of webhooks) {
      expect(webhook).toMatchObject({ failurePolicy: 'Ignore', timeoutSeconds: 2 });
      const resources = webhook.rules.flatMap((rule) => rule.resources).join(' ');
      expect(resources).not.toMatch(/secrets|\*/);
      if (!webhook.objectSelector)
        expect(webhook.rules.flatMap(({ apiGroups }) => apiGroups)).toSatisfy((groups) =>
          groups.every((group) => group === 'outrigger.dev'),
        );
    }
    // The API server takes up a new configuration a moment after it has stored it.
    const touch = () => real.kube.patch(Lease, ADMISSION_PROBE, { spec: { leaseTransitions: Date.now() % 1e9 } });
    await until('its first call', async () => (await touch()) && sent.some(({ type }) => type === 'heartbeat'));
    await expectRequestFrom('other');

    const [, removal] = /(kubectl delete -A validating.*?)\n```/s.exec(
      readFileSync('docs/operations/deploying/clusters.md', 'utf8'),
    );
    await kubectl(removal.split(/[\s\\]+/).slice(1));
    expect(await real.kube.list(ValidatingWebhookConfiguration)).toEqual([]);
  });
});

describe("the manual's commands", () => {
  /** Runs the shell blocks under one heading of docs/operations/deploying/upgrading.md, as they are written. */
  async function follow(heading, before = '') {
    const [section] = readFileSync('docs/operations/deploying/upgrading.md', 'utf8')
      .split(`# ${heading}\n`)[1]
      .split('\n#');
    const script = [...section.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block).join('');
    const PATH = [dirname(await findProgram('kubectl')), process.env.PATH].join(delimiter);
    const env = { PATH, KUBECONFIG: real.kubeconfig, KUBECACHEDIR: real.directory };
    const { code, stderr } = await run('sh', ['-ec', `${before}\n${script}`], { env });
    expect([code, stderr.replace(/^Warning.*\n/gm, '')]).toEqual([0, '']);
  }
  const workFor = async (cluster, finalizers = []) => {
    const metadata = { namespace: await newNamespace(real.kube), name: 'app', finalizers };
    return real.kube.create(Work, { metadata, spec: { cluster, manifests: [configMap('a')] } });
  };

  it('apply the CRDs and roles of an upgrade ahead of the forwarder', async () => {
    const [, selector] = /apply --server-side -l '(.*)'/.exec(
      readFileSync('docs/operations/deploying/upgrading.md', 'utf8'),
    );
    const flags = ['--server-side', '--dry-run=server', '-l', selector, '-o', 'name'];
    const { stdout } = await kubectl(['apply', ...flags, '-f', '-'], hubYaml);
    expect(stdout).toMatch(/works.outrigger.dev.*outrigger-reconcile-work/s);
    expect(stdout).not.toContain('forwarder');
  });

  it("let go of a retired cluster's Works, and of no other", async () => {
    const works = [await workFor('edge-1'), await workFor('edge-10')];
    await follow('Retiring a cluster');
    const now = await Promise.all(works.map(({ metadata }) => real.kube.get(Work, metadata)));
    expect(now.map(({ spec }) => spec.deletionPolicy)).toEqual(['Keep', 'Delete']);
  });

  it("take one controller's finalizers and failures away, and nothing else", async () => {
    const Failure = resourceInstalledFor(teams);
    await installCrd(real.kube, Failure);
    const theirs = ['example.com/theirs', 'outrigger.dev/teams-2'];
    const finalizers = ['outrigger.dev/teams', ...theirs, 'edge-1.children.outrigger.dev/teams'];
    const { metadata } = await real.kube.create(ClusterRole, { metadata: { name: 'system:held', finalizers } });
    const key = { reconciler: 'teams', cluster: 'hub', namespace: '', name: metadata.name };
    const spec = { controller: 'teams', revision: '1', subject: { apiVersion: 'v1', kind: 'Any', name: key.name } };
    await real.kube.create(Failure, { metadata: failureMetadataOf(key), spec });

    const [unfinalize] = /^unfinalize\(\).*?^}/ms.exec(readFileSync('docs/operations/deploying/upgrading.md', 'utf8'));
    await follow('After a controller', `${unfinalize}\nname=teams kind=clusterroles`);
    expect((await real.kube.get(ClusterRole, metadata)).metadata.finalizers).toEqual(theirs);
    expect(await real.kube.list(Failure)).toEqual([]);
  });

  it('remove Outrigger, strand no finalizer and leave the workloads', async () => {
    const ours = 'outrigger.dev/work';
    const [shared, stuck] = [
      await workFor('hub', ['example.com/theirs', ours]),
      await workFor('hub', [ours, 'hub.children.outrigger.dev/work']),
    ];
    await real.kube.delete(Work, stuck.metadata);
    const { namespace, name, uid } = shared.metadata;
    const ownerReferences = [{ apiVersion: Work.apiVersion, kind: 'Work', name, uid }];
    await real.kube.create(ConfigMap, { metadata: { namespace, name: 'child', ownerReferences } });
    const workloads = async () =>
      (await real.kube.list(ConfigMap))
        .filter(({ metadata }) => metadata.namespace !== SYSTEM)
        .map(({ metadata }) => metadata.uid);
    const before = await workloads();

    await follow('Taking finalizers off');
    const left = (await real.kube.list(Work)).flatMap(({ metadata }) => metadata.finalizers ?? []);
    expect([left, await real.kube.get(Work, stuck.metadata)]).toEqual([['example.com/theirs'], undefined]);
    await real.kube.patch(Work, shared.metadata, { metadata: { finalizers: null } });

    const kinds = (await real.kube.list(CustomResourceDefinition)).map(({ metadata }) => metadata.name);
    installed = undefined;
    await follow('Deleting the kinds', `kinds='${kinds.join(' ')}'`);
    await follow('Deleting the rest');
    const { stdout } = await kubectl(['get', 'crds,namespaces,clusterroles,clusterrolebindings', '-o', 'name']);
    expect(stdout).toContain('namespace/default');
    expect(stdout).not.toContain('outrigger');
    expect(await workloads()).toEqual(before);
    expect((await real.kube.get(ConfigMap, { namespace, name: 'child' })).metadata.ownerReferences).toBeUndefined();
  });
});

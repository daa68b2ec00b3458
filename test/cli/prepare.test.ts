// `discover` and `prepare`. The tests of `prepare` share one cluster, and each goes on from the one before.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { ClusterRole, CustomResourceDefinition, Deployment, Namespace } from '../../lib/api/index.ts';
import { VERSION } from '../../lib/core/version.ts';
import { loadDeployment } from '../../lib/deploy/config/file.ts';
import { preflight } from '../../lib/deploy/install/preflight.ts';
import { manifestsOf } from '../../lib/deploy/manifests/manifests.ts';
import { RELEASE_METADATA, SETTINGS_METADATA } from '../../lib/deploy/names.ts';
import { findProgram } from '../../lib/launcher/programs.mjs';
import { writeKubeconfig } from '../../lib/local/cluster/kubeconfig-file.ts';
import { createLoopbackCertificate } from '../../lib/local/webhook/certificate.ts';
import { startCloudFormation } from '../support/aws/cloudformation.ts';
import { startEks } from '../support/aws/eks.ts';
import { startCluster } from '../support/cluster/cluster.ts';
import { answer, startProxy } from '../support/cluster/proxy.ts';
import { outrigger, run } from '../support/commands.ts';

const [OWN, FAR] = ['111111111111', '222222222222'];
const FORWARDER = { namespace: 'outrigger-system', name: 'outrigger-forwarder' };
const WORKS = { name: 'works.outrigger.dev' };
const arnOf = (name, account = OWN, region = 'eu-west-1') => `arn:aws:eks:${region}:${account}:cluster/${name}`;
const configWith = (clusters) =>
  `export default { builtIns: ['work'], stages: { prod: { account: '${OWN}', region: 'eu-west-1', hub: 'hub', clusters: [${clusters}] } } };`;

let real, config, deployment, awsEnv;
function save(name, content) {
  writeFileSync(join(real.directory, name), content);
  return join(real.directory, name);
}

beforeAll(async () => {
  real = await startCluster();
  const clusters = `
    { name: 'hub', labels: { tier: 'hub' }, eks: { name: 'Main' } },
    { name: 'twin', eks: {}, context: 'twin-admin' },
    { name: 'edge', secret: { id: 'edge' }, events: 'none' },
    { name: 'far', eks: { account: '${FAR}' } }`;
  config = save('outrigger.config.ts', configWith(clusters));
  deployment = await loadDeployment({ file: config });
  const KUBECONFIG = join(real.directory, 'contexts');
  writeKubeconfig(
    KUBECONFIG,
    [arnOf('Main'), 'twin-admin'].map((name) => ({ ...real.controlPlane.admin, name })),
  );
  const profile = (name, key) => `[${name}]\naws_access_key_id=${key}\naws_secret_access_key=test\n`;
  awsEnv = {
    KUBECONFIG,
    AWS_CONFIG_FILE: save('aws-config', ''),
    AWS_SHARED_CREDENTIALS_FILE: save('aws-credentials', profile('own', OWN) + profile('far', FAR)),
    AWS_ACCESS_KEY_ID: OWN,
  };
});
afterAll(() => real?.stop());

it('discovers the clusters of an account as entries that load, with what each needs', async () => {
  const sound = {
    status: 'ACTIVE',
    version: '1.34',
    accessConfig: { authenticationMode: 'API' },
    resourcesVpcConfig: { endpointPublicAccess: true, publicAccessCidrs: ['0.0.0.0/0'] },
    addons: ['eks-pod-identity-agent'],
  };
  const cluster = (name, region, more = {}) => ({ ...sound, name, arn: arnOf(name, FAR, region), ...more });
  using eks = await startEks([
    cluster('hub', 'eu-west-1'),
    cluster('Shop_Prod', 'eu-west-1'),
    cluster('shop-prod', 'eu-west-1'),
    cluster('shop-prod', 'us-east-1'),
    cluster(`${'x'.repeat(62)}_old`, 'us-east-1', {
      version: '1.9',
      accessConfig: { authenticationMode: 'CONFIG_MAP' },
      resourcesVpcConfig: { clusterSecurityGroupId: 'sg-1' },
      identity: { oidc: { issuer: 'https://oidc.example.com/id/1' } },
      addons: [],
    }),
  ]);
  const env = { ...awsEnv, ...eks.env };
  const { stdout } = await outrigger(['discover', '--profile', 'far', '--region', 'eu-west-1,us-east-1'], { env });
  expect(stdout).toContain(`{ name: 'hub', eks: { account: '${FAR}', region: 'eu-west-1' } },\n`);
  expect(stdout).toMatch(
    /\/\/ It runs Kubernetes 1.9.*\n.*no access entries.*\n.*uses IRSA.*\n.*sg-1 must admit on port 443/,
  );
  const { clusters } = await loadDeployment({ file: save('discovered.ts', configWith(`\n${stdout}`)) });
  expect(clusters.map(({ name, eks }) => [name, eks.name, eks.identity])).toEqual([
    ['shop-prod-eu-west-1', 'Shop_Prod', 'pod-identity'],
    ['hub', 'hub', 'pod-identity'],
    ['shop-prod-eu-west-1-2', 'shop-prod', 'pod-identity'],
    ['shop-prod-us-east-1', 'shop-prod', 'pod-identity'],
    ['x'.repeat(62), `${'x'.repeat(62)}_old`, 'irsa'],
  ]);
});

describe('prepare', () => {
  /** `release` is the one that deployed the stack. */
  async function prepare(flags, { release = VERSION, env = {} } = {}) {
    const metadata = { [SETTINGS_METADATA]: JSON.stringify(deployment.settings), [RELEASE_METADATA]: release };
    using cloud = await startCloudFormation({ 'outrigger-prod': { region: 'eu-west-1', metadata } });
    return await outrigger(['prepare', '--config', config, ...flags.split(' ')], {
      env: { ...awsEnv, ...cloud.env, ...env },
    });
  }
  const check = async (cluster, target = real.cluster, more = {}) => {
    const objects = await manifestsOf(deployment, cluster, { image: 'any' });
    const installation = { deployment: deployment.name, cluster, objects, choice: {}, force: false, ...more };
    return preflight(target, installation, AbortSignal.timeout(30_000));
  };

  it('goes on past clusters that fail, changes none of them, and says which to try again', async () => {
    using eks = await startEks([{ name: 'far', arn: arnOf('far') }]);
    const { code, stdout, stderr } = await prepare('--json', { env: eks.env });
    expect(JSON.parse(stdout).map(({ cluster, state, error }) => `${cluster} ${state}: ${error}`)).toEqual([
      expect.stringMatching(/^hub failed: .*same cluster as that of twin/),
      expect.stringMatching(/^twin failed: .*same cluster as that of hub/),
      expect.stringMatching(/^edge failed: .*no context "edge"/),
      expect.stringMatching(/^far failed: .*for the account 111111111111.*--account-profile 222222222222=NAME/s),
    ]);
    expect([code, stderr]).toEqual([1, expect.stringContaining('--clusters hub,twin,edge,far')]);
    expect(await real.kube.get(Namespace, { name: FORWARDER.namespace })).toBeUndefined();
  });

  it("reaches an EKS cluster that has no context with its account's profile", async () => {
    const { cert, key } = await createLoopbackCertificate();
    const tokens = [];
    const server = createServer({ cert, key }, (request, response) => {
      tokens.push(Buffer.from(request.headers.authorization.split('.')[1], 'base64url').toString());
      response.end('{"gitVersion":"v1.29.15-eks-1"}');
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const address = {
      endpoint: `https://127.0.0.1:${server.address().port}`,
      certificateAuthority: { data: btoa(cert) },
    };
    using eks = await startEks([{ name: 'far', arn: arnOf('far', FAR), ...address }]);
    const { stdout } = await prepare(`--clusters far --account-profile ${FAR}=far`, { env: eks.env });
    expect([stdout, tokens]).toEqual([
      expect.stringContaining('runs Kubernetes v1.29.15-eks-1, and Outrigger needs 1.30'),
      [expect.stringContaining(`X-Amz-Credential=${FAR}`)],
    ]);
  });

  it('lists on a dry run what it would create, and creates nothing', async () => {
    const { code, stdout } = await prepare('--selector tier=hub --dry-run');
    expect([code, stdout]).toEqual([
      0,
      expect.stringMatching(/^\[1\/1\] hub: would have \d+ created\n.*\+ Deployment outrigger-forwarder\n$/s),
    ]);
    expect(await real.kube.get(CustomResourceDefinition, WORKS)).toBeUndefined();
  });

  it('installs the CRDs and roles before the deploy, and the forwarder after it, as kubectl would', async () => {
    expect(await prepare('--clusters hub', { release: '0.0.1' })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('(CRDs and roles only)'),
      stderr: expect.stringContaining('run cdk deploy, and then this command again'),
    });
    expect(await real.kube.get(ClusterRole, { name: 'outrigger-reconcile-work' })).toBeDefined();
    expect(await real.kube.get(Deployment, FORWARDER)).toBeUndefined();

    expect(await prepare('--clusters hub')).toMatchObject({ code: 0, stdout: '[1/1] hub: 6 created\n' });
    const { stdout: input } = await outrigger(['manifests', '--config', config, '--cluster', 'hub']);
    const flags = ['--kubeconfig', real.kubeconfig, '--cache-dir', real.directory, '--server-side', '-f', '-'];
    expect(await run(await findProgram('kubectl'), ['diff', ...flags], { input })).toMatchObject({
      code: 0,
      stdout: '',
    });
  });

  it("can be run again, keeps a newer CRD, and overwrites another's edit only by force", async () => {
    const path = '/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties';
    await real.kube.patch(CustomResourceDefinition, WORKS, [
      { op: 'add', path: `${path}/newer`, value: { type: 'string' } },
    ]);
    expect((await prepare('--clusters hub')).stdout).toMatch(/hub: up to date\n +Kept the CRD works.outrigger.dev/);
    await real.kube.patch(CustomResourceDefinition, WORKS, [{ op: 'remove', path: `${path}/allowEmpty` }]);
    await expect(check(deployment.clusters[0])).rejects.toThrow(/would drop these from its objects:\nspec.newer/);

    await real.kube.patch(CustomResourceDefinition, WORKS, [{ op: 'remove', path: `${path}/newer` }]);
    expect(await prepare('--clusters hub')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/conflict.*add --force/s),
    });
    expect(await prepare('--clusters hub --force --node-image mirror/node:24')).toMatchObject({
      code: 0,
      stdout: '[1/1] hub: 2 changed\n',
    });
  });

  it("refuses another cluster's context, a silent change of image, OpenShift unannounced, and somebody else's CRD", async () => {
    const [hub, twin] = deployment.clusters;
    await expect(check(twin)).rejects.toThrow('prepared as outrigger-prod/hub, and not as outrigger-prod/twin');
    // The first release set no annotation.
    await real.kube.patch(Namespace, { name: FORWARDER.namespace }, { metadata: { annotations: null } });
    await expect(check(twin)).rejects.toThrow('prepared as outrigger-prod/hub');
    await expect(check(hub)).rejects.toThrow('Pass --node-image mirror/node:24');

    using proxy = await startProxy(real.credentials);
    const name = 'security.openshift.io';
    const bodies = {
      '/apis': { groups: [{ name, versions: [{ groupVersion: `${name}/v1` }] }] },
      [`/apis/${name}/v1`]: { resources: [{ name: 'securitycontextconstraints', kind: 'SecurityContextConstraints' }] },
    };
    proxy.intercept = ({ url }, response) => url in bodies && answer(response, 200, bodies[url]);
    await expect(check(hub, proxy.cluster)).rejects.toThrow('openShift: true');

    const path = '/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/retry';
    await real.kube.patch(CustomResourceDefinition, WORKS, [{ op: 'remove', path }]);
    await expect(check(hub, real.cluster, { force: true, choice: { image: 'any' } })).rejects.toThrow(
      'did not make its CRD',
    );
  });
});

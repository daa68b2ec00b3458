import { mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Stack } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { expect, it } from 'vitest';
import { addStacks, Outrigger } from '../../infra/index.ts';
import { clusterPolicies } from '../../infra/rights.ts';
import { allows } from '../support/cluster/rights.ts';
import { root, run } from '../support/commands.ts';
import { ACCOUNT, assemblyIn, configOf, deploymentOf, REGION, synthesise } from './synthesis.ts';

const scratch = () => mkdtempDisposableSync(join(tmpdir(), 'outrigger-app-'));

it('synthesises the sample with the real command, no credentials and no Docker', async () => {
  using out = scratch();
  const env = {
    AWS_ACCESS_KEY_ID: undefined,
    AWS_SECRET_ACCESS_KEY: undefined,
    AWS_PROFILE: undefined,
    AWS_CONFIG_FILE: join(out.path, 'none'),
    AWS_SHARED_CREDENTIALS_FILE: join(out.path, 'none'),
    AWS_EC2_METADATA_DISABLED: 'true',
    CDK_DOCKER: 'false',
    CDK_DISABLE_CLI_TELEMETRY: 'true',
    CDK_DISABLE_VERSION_CHECK: 'true',
  };
  const args = ['synth', '--strict', '--no-notices', '--no-lookups', '--output', out.path];
  const { code, stderr } = await run(join(root, 'node_modules/.bin/cdk'), args, { env });
  expect(code, stderr).toBe(0);
  expect(stderr).not.toMatch(/\[?WARNING|\[?ERROR/);
  expect(Object.keys(assemblyIn(out.path).templates)).toEqual(
    expect.arrayContaining([
      'outrigger-dev',
      'outrigger-dev-member-dev',
      'outrigger-prod',
      'outrigger-prod-member-us-1',
    ]),
  );
});

it('ends with the mistake and no stack trace when the config is wrong', async () => {
  using out = scratch();
  const config = join(out.path, 'wrong.ts');
  writeFileSync(config, `export default ${JSON.stringify(configOf({ region: 'Ireland' }))};`);
  const env = { CDK_CONTEXT_JSON: JSON.stringify({ config }), CDK_OUTDIR: out.path };
  expect(await run(process.execPath, ['infra/app.ts'], { env })).toMatchObject({
    code: 1,
    stderr: `${config} is wrong at\n  stages.test.region: must be an AWS region, like eu-west-1\n`,
  });
});

it('warns at synthesis when the concurrency cannot keep up with the fleet', async () => {
  let stack;
  const build = (app, deployment) => {
    stack = Stack.of(addStacks(app, deployment));
  };
  using _ = await synthesise(configOf({ fleetSize: { worksPerCluster: 500, objectsPerWork: 500 } }), { build });
  const warnings = Annotations.fromStack(stack).findWarning('*', Match.anyValue());
  expect(warnings.map(({ entry }) => entry.data)).toEqual([expect.stringContaining('concurrency of 4 cannot keep up')]);
});

it('lets cdk-nag report a wildcard that we did not explain', async () => {
  const build = (app, deployment) =>
    addStacks(app, deployment)
      .functionOf('work')
      .addToRolePolicy(new PolicyStatement({ actions: ['s3:GetObject'], resources: ['*'] }));
  await expect(synthesise(configOf(), { checked: true, build })).rejects.toThrow(/AwsSolutions-IAM5/);
});

const longName = (index) => `production-eu-west-1-line-of-business-${String(index).padStart(3, '0')}`;
const clusterOf = (index, way) => ({
  name: longName(index),
  labels: { tier: 'application', region: 'eu-west-1', wave: String(index % 5) },
  variables: { domain: `${longName(index)}.example.com`, motd: 'x'.repeat(500) },
  ...way,
});
const fleetOf = (count, wayOf) =>
  configOf(
    {
      hub: longName(0),
      webhook: {},
      clusters: Array.from({ length: count }, (_, index) => clusterOf(index, wayOf(index))),
    },
    { builtIns: undefined },
  );
const bySecret = (index) => ({ secret: { id: `kubeconfigs/${longName(index)}` } });
const inOwnAccount = (index) => ({
  eks: {
    account: String(200_000_000_000 + index),
    endpoint: `https://${index}.eks.example.com`,
    certificateAuthority: 'Y2Fj'.repeat(400),
  },
});
const mainOnly = (app, deployment) =>
  new Outrigger(new Stack(app, deployment.name, { env: { account: ACCOUNT, region: REGION } }), 'Outrigger', {
    deployment,
  });

it.each([
  ['each with a kubeconfig and a webhook secret', bySecret],
  ['each in an account of its own', inOwnAccount],
])("fits 200 clusters, %s, in CloudFormation's, Lambda's, IAM's and SQS's limits", async (_, wayOf) => {
  using out = await synthesise(fleetOf(200, wayOf), { build: mainOnly });
  const sizeOf = (value) => JSON.stringify(value).length;
  for (const [stack, { Resources, Parameters = {}, Outputs = {} }] of Object.entries(out.templates)) {
    expect(Buffer.byteLength(out.texts[stack]), stack).toBeLessThan(1_000_000);
    expect(Object.keys(Resources).length, stack).toBeLessThan(500);
    expect(Object.keys({ ...Parameters, ...Outputs }).length, stack).toBeLessThan(200);
  }
  // This is CloudFormation's limit for one operation on a stack and its nested stacks.
  expect(out.resources.length).toBeLessThan(2500);
  for (const { Environment } of out.all('Lambda::Function')) expect(sizeOf(Environment)).toBeLessThan(4096);
  for (const { ManagedPolicyArns = [] } of out.all('IAM::Role')) expect(ManagedPolicyArns.length).toBeLessThan(10);
  for (const [type, limit] of Object.entries({
    'IAM::ManagedPolicy': 6144,
    'IAM::Policy': 10_240,
    'SQS::QueuePolicy': 8192,
  })) {
    for (const { PolicyDocument } of out.all(type)) expect(sizeOf(PolicyDocument), type).toBeLessThan(limit);
  }

  expect(
    out.all('CloudWatch::Alarm').filter(({ AlarmName }) => /\/(silent|unreachable)$/.test(AlarmName)),
  ).toHaveLength(400);
  const sweep = out.statementsOf('outrigger-test-sweep');
  const readable = out.deployment.clusters.filter(({ secret }) =>
    allows(
      sweep,
      'secretsmanager:GetSecretValue',
      `arn:aws:secretsmanager:${REGION}:${ACCOUNT}:secret:${secret?.id}-a1B2c3`,
    ),
  );
  expect(readable).toHaveLength(wayOf === bySecret ? 200 : 0);
});

it('fits the roles by which 500 clusters in other accounts are described', async () => {
  const deployment = await deploymentOf(
    fleetOf(500, (index) => ({ eks: { account: String(200_000_000_000 + (index % 3)) } })),
  );
  expect(
    clusterPolicies(deployment)
      .flat()
      .flatMap(({ resources }) => resources),
  ).toHaveLength(500);
});

it('says what to do when a fleet has more ARNs than a role can hold', async () => {
  const deployment = await deploymentOf(fleetOf(500, bySecret));
  expect(() => clusterPolicies(deployment)).toThrow(/do not fit in 9 IAM policies.*split the stage/);
});

it("retires a cluster without touching another's secret or alarms, or any role", async () => {
  const config = { ...fleetOf(12, bySecret), builtIns: ['work'] };
  using before = await synthesise(config, { build: mainOnly });
  config.stages.test.clusters.splice(3, 1);
  using after = await synthesise(config, { build: mainOnly });
  const lasting = ({ resources }) =>
    resources
      .filter(({ Type }) => /Secret$|Alarm$|Role$|Queue$/.test(Type))
      // This threshold follows the number of clusters.
      .filter(({ Properties }) => !Properties.AlarmName?.endsWith('timers/runaway'))
      .map(({ DependsOn: _, ...resource }) => resource);
  expect(lasting(after)).toEqual(lasting(before).filter((resource) => !JSON.stringify(resource).includes(longName(3))));
  expect(lasting(before).length - lasting(after).length).toBe(3);
  // The list of clusters is in the asset, so every function is updated.
  expect(after.function('reconcile-work').Code).not.toEqual(before.function('reconcile-work').Code);
});

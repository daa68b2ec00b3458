import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import * as z from 'zod';
import { ConfigError, Deployment } from '../../lib/api/index.ts';
import { capacityWarningOf } from '../../lib/deploy/capacity.ts';
import { deploymentsOf, loadConfig, loadDeployment } from '../../lib/deploy/config/file.ts';
import { configSchema } from '../../lib/deploy/config/schema.ts';
import { partName } from '../../lib/deploy/names.ts';
import { ACCOUNT, configOf, deploymentOf } from '../infra/synthesis.ts';
import { root, run } from '../support/commands.ts';

const directory = mkdtempSync(join(tmpdir(), 'outrigger-config-'));
afterAll(() => rmSync(directory, { recursive: true }));

function saved(name, content) {
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}

const hub = { name: 'hub', eks: {} };
const withCluster = (cluster) => configOf({ clusters: [hub, { name: 'edge', ...cluster }] });
const sourceOf = (config) =>
  `import { defineConfig } from 'outrigger-k8s/cdk';\nexport default defineConfig(${JSON.stringify(config, null, 2)});\n`;

describe('a mistake names its field', () => {
  const edge = 'stages.test.clusters[1]';
  it.each([
    ['stages: needs at least one stage', { stages: {} }],
    ['stages.Prod: must be lower-case', { stages: { Prod: configOf().stages.test } }],
    ['stages.test.account: must be the 12 digits of an AWS account, in quotes', configOf({ account: 111111111111 })],
    ['stages.test.region: is missing', configOf({ region: undefined })],
    ['stages.test.region: must be an AWS region', configOf({ region: 'eu-west-1a' })],
    ['stages.test.concurency: is not a field', configOf({ concurency: 4 })],
    ['concurrency: Too small', configOf({}, { concurrency: 1 })],
    ['maxAttempts: Too small', configOf({}, { maxAttempts: 0 })],
    ['sweepEvery: must be "off", or whole minutes', configOf({}, { sweepEvery: '90s' })],
    ['redriveEvery: must be "off", or whole minutes', configOf({}, { redriveEvery: '1 hour' })],
    ['timeout: must be whole seconds from 10s to 15m', configOf({}, { timeout: '20m' })],
    ['logRetentionDays: ', configOf({}, { logRetentionDays: 31 })],
    ['stages.test.hub: must be the name of one', configOf({ hub: 'hubb' })],
    ['stages.test.hub: must be the name of one', configOf({ hub: undefined, clusters: [hub, { name: 'b', eks: {} }] })],
    [
      'stages.test: "a-very-long-name-of-a-team-test" names its queues',
      configOf({}, { name: 'a-very-long-name-of-a-team' }),
    ],
    ['stages.test.alarms.emails[0]: must be an email address', configOf({ alarms: { emails: ['on-call'] } })],
    [
      'stages.test.alarms.topicArns[0]: must be in eu-west-1',
      configOf({ alarms: { topicArns: [`arn:aws:sns:us-east-1:${ACCOUNT}:t`] } }),
    ],
    [
      'stages.test.vpc.subnetIds[0]: must be an id',
      configOf({ vpc: { subnetIds: ['a'], securityGroupIds: ['sg-1'] } }),
    ],
    [`${edge}.name: "hub" is clusters[0] already`, withCluster(hub)],
    [`${edge}.eks: is the same EKS cluster as clusters[0]`, withCluster({ eks: { name: 'hub' } })],
    [`${edge}: needs one way to reach it`, withCluster({})],
    [`${edge}: needs one way to reach it`, withCluster({ eks: {}, secret: { id: 'a' } })],
    [`${edge}.labels.tier: must be at most 63`, withCluster({ eks: {}, labels: { tier: 'a b' } })],
    [`${edge}.labels.a b: must be the key of a label`, withCluster({ eks: {}, labels: { 'a b': 'c' } })],
    [`${edge}.variables.replicas: `, withCluster({ eks: {}, variables: { replicas: 3 } })],
    [`${edge}.events: "webhook" needs the webhook function`, withCluster({ secret: { id: 'a' } })],
    [`${edge}.events: "forwarder" needs an AWS role`, withCluster({ secret: { id: 'a' }, events: 'forwarder' })],
    [`${edge}.secret.id: must be a secret's name`, withCluster({ secret: { id: 'a/*' }, events: 'none' })],
    [`${edge}.eks.endpoint: is needed`, withCluster({ eks: { certificateAuthority: 'Y2E=' } })],
    ['stages.test.webhook: needs a Lambda Function URL', configOf({ region: 'us-gov-west-1', webhook: {} })],
    [`${edge}.eks.certificateAuthority: is needed`, withCluster({ eks: { endpoint: 'https://edge.example.com' } })],
    [`${edge}.eks.oidcIssuer: is needed for IRSA`, withCluster({ eks: { identity: 'irsa' } })],
    [
      'deployers[0]: needs either clusterRole or rules',
      configOf({}, { deployers: [{ namespace: 'a', serviceAccount: 'b' }] }),
    ],
    [
      'stages.test: impersonation forbids its deployer a/b',
      configOf(
        { impersonation: { namespaces: ['c'] } },
        { deployers: [{ namespace: 'a', serviceAccount: 'b', clusterRole: 'admin' }] },
      ),
    ],
    ['builtIns[0]: must be one of: ', configOf({}, { builtIns: ['works'] })],
    ['builtIns: needs "work" too, since component makes Works', configOf({}, { builtIns: ['component'] })],
    ['reconcilers: needs a file, since builtIns is empty', configOf({}, { builtIns: [] })],
    ['reconcilers[0]: there is no file', configOf({}, { reconcilers: ['missing.ts'] })],
    ['stages.test.overrides.site: names no reconciler. There are: work', configOf({ overrides: { site: {} } })],
    [
      'overrides.work.environment.AWS_REGION: must be a name outside',
      configOf({}, { overrides: { work: { environment: { AWS_REGION: 'a' } } } }),
    ],
    [
      'overrides.work.environment: may hold 3,900 bytes',
      configOf({}, { overrides: { work: { environment: { BIG: 'a'.repeat(4000) } } } }),
    ],
  ])('%s', async (message, config) => {
    const error = await deploymentsOf(config).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ConfigError);
    expect(error.message).toContain(`outrigger.config.ts is wrong at\n  ${message}`);
  });

  it('reports several at once', async () => {
    await expect(deploymentsOf(configOf({ account: '1', region: 'x' }))).rejects.toThrow(/account: .*\n.*region: /);
  });

  it('refuses two reconcilers of one name', async () => {
    const file = join(root, 'test/fixtures/probe.ts');
    await expect(deploymentsOf(configOf({}, { reconcilers: [file, file] }))).rejects.toThrow(/both are named "probe"/);
  });
});

describe('a stage', () => {
  it('needs only an account, a region and a cluster', async () => {
    const { name, settings, clusters, modules } = await deploymentOf({
      stages: { prod: { account: ACCOUNT, region: 'cn-north-1', clusters: [{ name: 'one', eks: {} }] } },
    });
    expect(name).toBe('outrigger-prod');
    expect(settings).toMatchObject({
      hub: 'one',
      queueBaseUrl: `https://sqs.cn-north-1.amazonaws.com.cn/${ACCOUNT}`,
      maxAttempts: 10,
      clusters: [{ name: 'one', events: 'forwarder', access: { eks: { name: 'one', region: 'cn-north-1' } } }],
    });
    expect(clusters[0].forwarderRoleArn).toBe(`arn:aws-cn:iam::${ACCOUNT}:role/outrigger-prod-forwarder-one`);
    expect(modules.map(({ reconciler }) => reconciler.name)).toContain('work');
  });

  it('wins over what is set for all stages, field by field', async () => {
    const deployer = (serviceAccount) => ({ namespace: 'team', serviceAccount, clusterRole: 'admin' });
    const { settings, functions, clusters } = await deploymentOf(
      configOf(
        {
          maxAttempts: 3,
          sweepEvery: undefined,
          overrides: { work: { concurrency: 20 } },
          clusters: [{ ...hub, deployers: [deployer('own')] }],
        },
        {
          maxAttempts: 5,
          sweepEvery: '2h',
          concurrency: 8,
          deployers: [deployer('shared')],
          overrides: { work: { concurrency: 10, timeout: '2m', tracks: [Deployment] } },
        },
      ),
    );
    expect(settings).toMatchObject({ maxAttempts: 3, sweepEvery: '2h', reconcilers: [{ children: [Deployment] }] });
    expect(functions.slice(0, 2)).toMatchObject([
      { name: 'reconcile-work', timeoutSeconds: 120, trigger: { maxConcurrency: 20 } },
      { name: 'relay', timeoutSeconds: 60, trigger: { maxConcurrency: 8 } },
    ]);
    expect(clusters[0].deployers).toEqual([deployer('shared'), deployer('own')]);
  });

  it('keeps long names of roles apart, and within the limit', () => {
    const names = ['a', 'b'].map((end) => partName('d'.repeat(28), `forwarder-${'c'.repeat(62)}${end}`));
    expect(new Set(names).size).toBe(2);
    expect(names.map(({ length }) => length)).toEqual([63, 63]);
  });
});

describe('the file', () => {
  const source = sourceOf(
    configOf(
      { clusters: [{ ...hub, variables: { city: 'Zürich' } }] },
      { builtIns: [], reconcilers: [join(root, 'test/fixtures/probe.ts')] },
    ),
  );

  it.each([
    ['with a byte order mark and CRLF', 'bom.ts', `\uFEFF${source.replaceAll('\n', '\r\n')}`],
    ['as UTF-16', 'wide.ts', Buffer.from(`\uFEFF${source}`, 'utf16le')],
  ])('reads the same %s', async (_, name, content) => {
    const { settings } = await loadDeployment({ file: saved(name, content) });
    expect(settings.clusters[0].variables).toEqual({ city: 'Zürich' });
  });

  it('is refused with advice when it is UTF-16 without a byte order mark', async () => {
    const file = saved('unmarked.ts', Buffer.from(source, 'utf16le'));
    await expect(loadDeployment({ file })).rejects.toThrow('Save the file as UTF-8');
  });

  it('finds reconcilers and data beside itself, and loads no CDK', async () => {
    saved('clusters.json', JSON.stringify([hub]));
    saved('mine.ts', `export { default } from ${JSON.stringify(join(root, 'test/fixtures/probe.ts'))};`);
    const file = saved(
      'beside.ts',
      `import { readFileSync } from 'node:fs';
      import { defineConfig } from 'outrigger-k8s/cdk';
      const clusters = JSON.parse(readFileSync(import.meta.dirname + '/clusters.json', 'utf8'));
      const stages = { dev: { account: '${ACCOUNT}', region: 'eu-west-1', clusters } };
      export default defineConfig({ builtIns: [], reconcilers: ['./mine.ts'], stages });`,
    );
    const script = `import { loadDeployment } from './lib/deploy/config/file.ts';
      const { settings } = await loadDeployment({ file: process.argv[1] });
      console.log(settings.hub, settings.reconcilers[0].name);
      console.log(Object.keys(process.getBuiltinModule('module')._cache).join());`;
    const { stdout, stderr } = await run(process.execPath, ['--input-type=module', '-e', script, file]);
    expect(stdout, stderr).toMatch(/^hub probe\n/);
    expect(stdout).toContain('esbuild');
    expect(stdout).not.toMatch(/cdk-lib|constructs|cdk-nag/);
  });

  it.each([
    ['is missing', () => join(directory, 'none.ts'), /There is no file .*none\.ts/],
    ['is a folder', () => directory, /There is no file/],
    ['is empty', () => saved('empty.ts', ''), /exports no config/],
    ['does not compile', () => saved('broken.ts', '\nexport default {'), /broken\.ts:2: /],
    ['throws', () => saved('throws.ts', 'throw new Error("no inventory")'), /throws\.ts failed to load: no inventory/],
  ])('says so when it %s', async (_, file, message) => {
    await expect(loadConfig(file())).rejects.toThrow(message);
  });

  it('lists the stages when none is named, or a wrong one', async () => {
    const { test } = configOf().stages;
    const file = saved('two.ts', sourceOf({ builtIns: ['work'], stages: { dev: test, prod: test } }));
    await expect(loadDeployment({ file })).rejects.toThrow('has several stages. Name one of: dev, prod.');
    await expect(loadDeployment({ file, stage: 'qa' })).rejects.toThrow('has no stage "qa". Name one of: dev, prod.');
    expect((await loadDeployment({ file, stage: 'prod' })).name).toBe('outrigger-prod');
  });
});

describe('the manual', () => {
  const page = (name) => readFileSync(join(root, 'docs', name), 'utf8');

  it('names every field', () => {
    const fields = new Set();
    JSON.stringify(z.toJSONSchema(configSchema, { io: 'input' }), (key, value) => {
      if (key === 'properties') for (const field of Object.keys(value)) fields.add(field);
      return value;
    });
    const named = new Set(
      page('reference/configuration.md')
        .match(/`[^`\n]+`/g)
        .join()
        .match(/\w+/g),
    );
    expect(fields).toContain('oidcIssuer');
    expect([...fields.difference(named)]).toEqual([]);
  });

  it('begins with a config that loads', async () => {
    const [, source] = /```ts\n(.*?)```/s.exec(page('operations/deploying/deploying.md'));
    const { name, clusters } = await loadDeployment({ file: saved('manual.ts', source) });
    expect([name, clusters.map(({ eks }) => eks.region)]).toEqual(['outrigger-prod', ['eu-west-1', 'us-east-1']]);
  });
});

describe("the warning that Work's concurrency cannot keep up", () => {
  const warningFor = async (count, stage = {}) => {
    const clusters = Array.from({ length: count }, (_, n) => ({ name: `c${n}`, eks: {} }));
    return capacityWarningOf(await deploymentOf(configOf({ hub: 'c0', clusters, ...stage })));
  };

  it('is silent for 200 clusters by default, and names a concurrency that silences it for 50,000 Works', async () => {
    expect(await warningFor(200)).toBeUndefined();
    const fleetSize = { worksPerCluster: 100 };
    const warning = await warningFor(500, { fleetSize });
    expect(warning).toContain(
      'a concurrency of 4 cannot keep up with its fleet. Checking 100 Works of 3 objects on each of 500',
    );
    const concurrency = Number(/concurrency: (\d+)/.exec(warning)[1]);
    expect(await warningFor(500, { fleetSize, overrides: { work: { concurrency } } })).toBeUndefined();
    expect(await warningFor(500, { fleetSize: { ...fleetSize, checkInterval: '1h' } })).toBeUndefined();
  });

  it('advises no concurrency that the config would refuse', async () => {
    expect(await warningFor(500, { fleetSize: { objectsPerWork: 1000, checkInterval: '1m' } })).toContain(
      'split the stage',
    );
  });
});

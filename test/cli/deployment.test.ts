// Finding a deployment, and the commands that must work with nothing but its queues.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'vitest';
import { SETTINGS_METADATA } from '../../lib/deploy/names.ts';
import { FleetPause } from '../../lib/queue/fleet-pause.ts';
import { startCloudFormation } from '../support/aws/cloudformation.ts';
import { letter, startDeadLetters } from '../support/aws/dead-letters.ts';
import { refusal } from '../support/aws/sqs-stand-in.ts';

const fleet = [
  { name: 'hub' },
  ...Array.from({ length: 199 }, (_, n) => ({
    name: `edge-${n}`,
    access: { eks: { name: `eks-${n}`, region: 'eu-west-1' } },
  })),
];

/** A stack `prod` in eu-west-1, of 200 clusters, whose functions do not answer. */
async function startProd() {
  const t = await startDeadLetters([letter('a')], { clusters: fleet });
  const stack = (settings) => ({ region: 'eu-west-1', metadata: { [SETTINGS_METADATA]: JSON.stringify(settings) } });
  const cloud = await startCloudFormation({
    prod: stack({ ...t.settings, addedLater: true }),
    newer: stack({ ...t.settings, version: 2 }),
    member: { region: 'eu-west-1' },
  });
  const profile = (name) => `[profile ${name}]\nregion=eu-west-1\naws_access_key_id=${name}\naws_secret_access_key=x\n`;
  writeFileSync(join(t.home, 'config'), ['oncall', 'expired'].map(profile).join(''));
  const env = {
    ...cloud.env,
    AWS_ENDPOINT_URL_LAMBDA: 'http://127.0.0.1:1',
    AWS_CONFIG_FILE: join(t.home, 'config'),
    AWS_SHARED_CREDENTIALS_FILE: join(t.home, 'credentials'),
    AWS_REGION: undefined,
    AWS_DEFAULT_REGION: undefined,
    OUTRIGGER_SETTINGS: undefined,
  };
  return {
    ...t,
    cloud,
    cli: (words, more = {}) => t.cli(words, { ...env, ...more }),
    prod: (words) => t.cli(`${words} --stack prod --profile oncall`, env),
    async [Symbol.asyncDispose]() {
      cloud[Symbol.dispose]();
      await t[Symbol.asyncDispose]();
    },
  };
}

describe.concurrent('finding a deployment', () => {
  it("finds the stack by name, with the profile's keys and region, and repeats them in what it suggests", async ({
    expect,
  }) => {
    await using t = await startProd();
    expect(await t.prod('dlq list --cluster hub')).toEqual({
      code: 0,
      stdout: expect.stringContaining('probe n/a on hub'),
      stderr: expect.stringContaining('outrigger dlq redrive --cluster hub --stack prod --profile oncall\n'),
    });
    expect(new Set(t.cloud.callers.map(({ key, region }) => `${key} ${region}`))).toEqual(
      new Set(['oncall eu-west-1']),
    );
    expect((await t.cli('dlq list --region eu-west-1', { OUTRIGGER_STACK: 'prod' })).stdout).toContain('n/a on hub');
  });

  it.for([
    ['--stack prod --profile oncall --region us-west-2', 'no stack "prod" in us-west-2'],
    ['--stack prod', 'Pass --region'],
    ['--stack prod --profile expired', 'Sign in again'],
    ['--stack member --profile oncall', 'holds no Outrigger deployment'],
    ['--stack newer --profile oncall', 'Use the release of outrigger that deployed it'],
  ])('says what is wrong with "%s"', async ([flags, message], { expect }) => {
    await using t = await startProd();
    expect(await t.cli(`dlq list ${flags}`)).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(message) });
  });

  it('does not pause the embedded stack for somebody who named a profile', async ({ expect }) => {
    await using t = await startDeadLetters();
    expect(await t.cli('pause --profile prod')).toMatchObject({ code: 2, stderr: expect.stringContaining('--stack') });
    expect(await new FleetPause(t.sqs, 'test').read()).toEqual([]);
  });
});

describe.concurrent('with every function down', () => {
  it('pauses and resumes a cluster, and refuses one that is misspelt', async ({ expect }) => {
    await using t = await startProd();
    const fleetPause = new FleetPause(t.sqs, 'test');
    expect(await t.prod('pause --cluster edge-199')).toMatchObject({ code: 2 });
    expect((await t.prod('pause --cluster edge-198')).stdout).toContain(
      'edge-198 of test (account 111111111111, eu-west-1)',
    );
    const pauses = await fleetPause.read();
    expect([pauses, JSON.parse((await t.prod('pause --cluster edge-198 --json')).stdout)]).toEqual([
      [{ cluster: 'edge-198', since: expect.any(String) }],
      pauses,
    ]);
    await fleetPause.pause('retired', 'then');
    expect((await t.prod('resume --cluster edge-198')).stdout).toMatch(/queued within 30 s.\nStill paused: retired/);
    expect((await t.prod('resume --cluster retired --json')).stdout).toBe('[]\n');
  });

  it('says when a fleet-wide pause blocks a resume, redrive or reconcile, and when SQS refuses a pause', async ({
    expect,
  }) => {
    await using t = await startProd();
    const fleetPause = new FleetPause(t.sqs, 'test');
    await fleetPause.pause(undefined, 'then');
    await fleetPause.pause('hub', 'then');
    expect(await t.prod('resume --cluster hub')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('All clusters'),
    });
    expect((await t.prod('dlq redrive')).stderr).toContain('Changes to all clusters, hub are paused');
    expect((await t.prod('wake probe/a')).stdout).toContain('the reconcile waits for: outrigger resume --stack prod');
    t.standIn.on.TagQueue = () => refusal('InvalidParameterValue', 'Too many tags added for queue test-timers.');
    expect(await t.prod('pause --cluster edge-1')).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('Pause them all'),
    });
    expect(await fleetPause.read()).toHaveLength(2);
  });

  it("requests a reconcile where kubectl's context points, and says that the object was not checked", async ({
    expect,
  }) => {
    await using t = await startProd();
    const arn = 'arn:aws:eks:eu-west-1:111111111111:cluster/eks-7';
    const contexts = [arn, 'laptop'].map((name) => ({ name, context: { cluster: 'c', namespace: 'shop' } }));
    const clusters = [{ name: 'c', cluster: { server: 'https://127.0.0.1:1' } }];
    writeFileSync(t.env.KUBECONFIG, JSON.stringify({ 'current-context': 'laptop', contexts, clusters }));
    expect((await t.prod(`wake probe/a --context ${arn}`)).stdout).toContain('Whether it exists is not known');
    await t.prod('wake probes/b');
    expect(await t.prod('wake probe/c --context laptop')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--cluster'),
    });
    expect(t.sent).toMatchObject([
      { queue: 'test-probe.fifo', cluster: 'edge-7', namespace: 'shop', name: 'a' },
      { queue: 'test-probe.fifo', cluster: 'hub', namespace: 'default', name: 'b' },
    ]);
  });

  it('has doctor say what it could not check, and call nothing broken that it has not seen', async ({ expect }) => {
    await using t = await startProd();
    const { code, stdout } = await t.prod('doctor');
    expect([code, stdout]).toEqual([
      1,
      expect.stringMatching(/No fault was found, but 4 checks could not be made.\n$/),
    ]);
    expect(stdout).toContain('hub, edge-0, edge-1, edge-2 and 196 more: no function could be asked');
    expect(stdout).toMatch(
      /warning +queues +test-probe_dead.fifo\n +It holds 1 dead letter.\n +Fix: outrigger dlq list --stack prod/,
    );
  });
});

// A tour that runs the commands that it shows, and checks the cluster and the queues after each.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify, styleText } from 'node:util';
import { findCondition } from '../core/conditions.ts';
import { ConfigMap, Deployment, Namespace } from '../core/kinds.ts';
import type { Kube } from '../core/kube.ts';
import { bounded, shellWord } from '../core/text.ts';
import { type Stack, startStack } from '../local/stack.ts';
import { until } from '../local/until.ts';
import { CONFLICTING_VARIABLES } from '../local/workspace.ts';
import { workLane } from '../queue/names.ts';
import { Work } from '../reconcilers/work/resource.ts';
import { type OwnClusterOptions, ownCluster } from './arguments.ts';
import { interruption } from './interruption.ts';
import { liveLine } from './live-line.ts';

const MAX_ATTEMPTS = 3;

export async function demo(options: OwnClusterOptions): Promise<void> {
  const own = ownCluster(options);
  const signal = interruption();
  console.log(
    own
      ? 'Starting SQS, a forwarder and the functions…'
      : 'Starting a Kubernetes control plane, SQS, a forwarder and the functions…',
  );
  if (!own) console.log('A stand-in kubelet marks pods ready. No container runs.');
  await using stack = await startStack({
    own,
    signal,
    settings: { maxAttempts: MAX_ATTEMPTS, redriveEvery: 'off' },
    onLine: (line, functionName) => {
      const shown = liveLine(line, functionName);
      if (shown) say(shown);
    },
  });
  const kube = stack.members[0]?.cluster.client() as Kube;
  // In the user's own cluster, a name that cannot be theirs.
  const namespace = own ? `outrigger-demo-${randomBytes(3).toString('hex')}` : 'shop';
  await kube.create(Namespace, { metadata: { name: namespace } });
  try {
    await tour(stack, kube, namespace, signal);
    console.log('\nEvery step passed. To try things yourself: outrigger dev (in a clone: npm run -s outrigger -- dev)');
  } finally {
    if (own) await clearAway(kube, namespace);
  }
}

async function tour(stack: Stack, kube: Kube, namespace: string, signal: AbortSignal): Promise<void> {
  const cwd = dirname(stack.bin);
  const env = {
    ...process.env,
    ...stack.env,
    ...Object.fromEntries(CONFLICTING_VARIABLES.map((name) => [name, undefined])),
  };
  const run = async (program: string, ...args: string[]): Promise<void> => {
    say(styleText('bold', `$ ${[program, ...args].map(shellWord).join(' ')}`));
    const { stdout } = await promisify(execFile)(join(stack.bin, program), args, { cwd, env, signal });
    say(bounded(stdout.trimEnd(), 4000));
  };
  const kubectl = (words: string): Promise<void> => run('kubectl', '-n', namespace, ...words.split(' '));
  const apply = (greeting: string): Promise<void> => {
    writeFileSync(join(cwd, 'work.json'), JSON.stringify(workOf(greeting)));
    return kubectl('apply -f work.json');
  };
  const check = async (claim: string, holds: () => Promise<unknown>): Promise<void> => {
    await until(`this to hold: ${claim}`, holds, { timeoutMs: 180_000, signal });
    say(`${styleText('green', '✓')} ${claim}`);
  };
  const web = { namespace, name: 'web' };
  const holds = async (type: string): Promise<boolean> =>
    findCondition((await kube.get(Work, web))?.status?.conditions, type)?.status === 'True';
  const greeting = async (): Promise<string | undefined> => (await kube.get(ConfigMap, web))?.data?.greeting;
  const letters = async (): Promise<number> =>
    (await stack.sqs.state(workLane(stack.settings.name, 'work').deadLetters)).visible;
  const bind = `create rolebinding deployer --role=deployer --serviceaccount=${namespace}:deployer`;

  step('1. Deploy: a Work applies a ConfigMap and a Deployment, as a service account');
  await kubectl('create role deployer --verb=get,create,patch,delete --resource=configmaps,deployments');
  await kubectl(bind);
  await apply('hello');
  await check(
    'the Work is ready, and its Deployment available',
    async () => (await holds('Ready')) && (await kube.get(Deployment, web))?.status?.availableReplicas === 2,
  );

  step("2. Break: take away the account's rights, and change the Work");
  await kubectl('delete rolebinding deployer');
  await apply('hello again');
  await check(
    `after ${MAX_ATTEMPTS} attempts the Work is stalled, and nothing was changed`,
    async () => (await holds('Stalled')) && (await greeting()) === 'hello',
  );
  await kubectl('get work');

  step('3. Dead letter: it says why, and what to do');
  await run('outrigger', 'dlq', 'list');
  await check('exactly one letter is waiting', async () => (await letters()) === 1);

  step('4. Fix: give the rights back');
  await kubectl(bind);

  step('5. Redrive');
  await run('outrigger', 'dlq', 'redrive');
  await check(
    'the change is applied, the Work is ready, and the letter is gone',
    async () => (await holds('Ready')) && (await greeting()) === 'hello again' && (await letters()) === 0,
  );

  step('6. Delete: the Work takes its objects with it');
  await kubectl('delete work web --timeout=2m');
  await check(
    'the Work, the Deployment and the ConfigMap are gone',
    async () => !((await kube.get(Work, web)) || (await kube.get(Deployment, web)) || (await kube.get(ConfigMap, web))),
  );
}

/** Leaves nothing in the user's cluster that waits for a stack that is about to stop. */
async function clearAway(kube: Kube, namespace: string): Promise<void> {
  await kube.delete(Namespace, { name: namespace });
  const web = { namespace, name: 'web' };
  await kube.delete(Work, web);
  await until("the demo's Work to go", async () => !(await kube.get(Work, web)));
}

function step(title: string): void {
  console.log(`\n${styleText('bold', title)}`);
}

function say(text: string): void {
  console.log(text.replace(/^/gm, '  '));
}

function workOf(greeting: string): object {
  const labels = { app: 'web' };
  const template = {
    metadata: { labels },
    spec: { containers: [{ name: 'web', image: 'registry.k8s.io/pause:3.10' }] },
  };
  return {
    apiVersion: Work.apiVersion,
    kind: Work.kind,
    metadata: { name: 'web' },
    spec: {
      serviceAccountName: 'deployer',
      manifests: [
        { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'web' }, data: { greeting } },
        {
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata: { name: 'web' },
          spec: { replicas: 2, selector: { matchLabels: labels }, template },
        },
      ],
    },
  };
}

// What it takes to start the Work function: a new process that loads the bundle and builds its
// handler, and another that also answers its first invocation. The second shows whether work was
// saved, or only put off. `OUTRIGGER_BENCH_NODE` names the Node binary to measure, if not this one.
import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { bundleReconciler } from '../../lib/deploy/bundle/bundle.ts';
import { ownModule } from '../../lib/deploy/own-module.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { clustersOf } from '../../lib/runtime/clusters.ts';
import { loadSettings } from '../../lib/runtime/settings.ts';
import { configMap, grant, newNamespace } from '../support/objects.ts';
import { recordOf } from '../support/runtime.ts';
import { median } from './numbers.ts';

const RUNS = 31;

/**
 * Times a program from a small parent. Forking this large process takes about as long as starting an
 * empty Node, which would be added to both sides, and flatter the ratio.
 */
const STOPWATCH = `
  const { execFileSync } = require('node:child_process');
  const startedAt = performance.now();
  const log = execFileSync(process.execPath, [process.argv[1]], { encoding: 'utf8' });
  console.log(JSON.stringify({ ms: performance.now() - startedAt, log }));`;

/** A module that loads the bundle, hands it a batch with one request for this Work, and exits. */
function invocationFor(key) {
  const record = recordOf(requestFor(key, 'check'));
  return `
    import { handler } from './reconcile-work/index.mjs';
    await handler(${JSON.stringify({ Records: [record] })}, { getRemainingTimeInMillis: () => 60_000 });
    process.exit();`;
}

/** `env` is that of a running stack. Each time is a whole process's, from its start to its exit. */
export async function measureColdStart(env) {
  await using cleanup = new AsyncDisposableStack();
  const directory = mkdtempSync(join(tmpdir(), 'outrigger-bench-'));
  cleanup.defer(() => rmSync(directory, { recursive: true }));
  await bundleReconciler(
    { file: ownModule('lib/reconcilers/work/reconciler'), reconciler: { name: 'work' } },
    directory,
  );
  const bundle = join(directory, 'reconcile-work');
  const bytes = readdirSync(bundle)
    .filter((file) => !file.endsWith('.map'))
    .reduce((sum, file) => sum + statSync(join(bundle, file)).size, 0);

  const node = process.env.OUTRIGGER_BENCH_NODE || process.execPath;
  // Reading extra certificates would add the same time to both sides, and flatter the ratio.
  const lambdaEnv = { ...env, NODE_EXTRA_CA_CERTS: undefined };
  // This must not block, since the stack's SQS may run in this process.
  const run = async (...args) => (await promisify(execFile)(node, args, { env: lambdaEnv })).stdout;
  const time = async (file) => JSON.parse(await run('--eval', STOPWATCH, file));

  const settings = loadSettings(env.OUTRIGGER_SETTINGS);
  const hub = clustersOf(settings).get(settings.hub);
  cleanup.defer(() => hub.connection.close());
  const kube = hub.client();
  const metadata = { namespace: await newNamespace(kube), name: 'cold-start' };
  await grant(kube, { namespace: metadata.namespace, name: 'default' }, metadata.namespace);
  // The interval is huge so that no periodic check falls into a later measure.
  await kube.create(Work, { metadata, spec: { manifests: [configMap('greeting')], checkInterval: '10000h' } });

  const [emptyFile, invocationFile] = [join(directory, 'empty.mjs'), join(directory, 'invoke.mjs')];
  writeFileSync(emptyFile, '');
  writeFileSync(invocationFile, invocationFor({ reconciler: 'work', cluster: settings.hub, ...metadata }));
  const invoke = async () => {
    const { ms, log } = await time(invocationFile);
    if (!log.includes('"outcome":"ready"')) throw new Error(`The Work did not become ready: ${log}`);
    return ms;
  };
  // This applies the manifest, so that every timed invocation is a check that finds nothing to do.
  await invoke();

  const [empty, work, firstInvocation] = [[], [], []];
  for (let index = 0; index < RUNS; index++) {
    empty.push((await time(emptyFile)).ms);
    work.push((await time(join(bundle, 'index.mjs'))).ms);
    firstInvocation.push(await invoke());
  }

  // One more reconcile removes the finalizer, which leaves no Work for the other measures to meet.
  await kube.delete(Work, metadata);
  await run(invocationFile);
  return {
    emptyMs: median(empty),
    workMs: median(work),
    firstInvocationMs: median(firstInvocation),
    kibibytes: bytes / 1024,
    nodeVersion: (await run('--version')).trim(),
  };
}

// What it takes to start the Work function: a new process that loads the bundle and builds its handler.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bundleReconciler } from '../../lib/deploy/bundle/bundle.ts';
import { ownModule } from '../../lib/deploy/own-module.ts';
import { median, timeMs } from './numbers.ts';

const RUNS = 31;

export async function measureColdStart(env) {
  const directory = mkdtempSync(join(tmpdir(), 'outrigger-bench-'));
  try {
    await bundleReconciler(
      { file: ownModule('lib/reconcilers/work/reconciler'), reconciler: { name: 'work' } },
      directory,
    );
    const bundle = join(directory, 'reconcile-work');
    const bytes = readdirSync(bundle)
      .filter((file) => !file.endsWith('.map'))
      .reduce((sum, file) => sum + statSync(join(bundle, file)).size, 0);
    writeFileSync(join(directory, 'empty.mjs'), '');
    // Reading extra certificates would add the same time to both sides, and flatter the ratio.
    const lambdaEnv = { ...env, NODE_EXTRA_CA_CERTS: undefined };
    const run = (file) => timeMs(() => execFileSync(process.execPath, [file], { env: lambdaEnv }));
    const [empty, work] = [[], []];
    for (let index = 0; index < RUNS; index++) {
      empty.push(await run(join(directory, 'empty.mjs')));
      work.push(await run(join(bundle, 'index.mjs')));
    }
    return { emptyMs: median(empty), workMs: median(work), kibibytes: bytes / 1024 };
  } finally {
    rmSync(directory, { recursive: true });
  }
}

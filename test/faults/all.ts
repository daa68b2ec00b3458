// `npm run faults [-- NAME…]` runs the tests of this folder in full, where `npm test` runs only a
// sample. With names, it runs only the files whose names start with one of them.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';

const names = process.argv.length > 2 ? process.argv.slice(2) : [''];
const vitest = ['lib/launcher/run.mjs', 'vitest', 'run', '--config', 'test/vitest.config.ts'];
const { status } = spawnSync(process.execPath, [...vitest, ...names.map((name) => `test/faults/${name}`)], {
  cwd: join(import.meta.dirname, '../..'),
  env: { ...process.env, FAULTS_FULL: 'true' },
  stdio: 'inherit',
});
process.exitCode = status ?? 1;

import { execFileSync } from 'node:child_process';
import { mkdtempDisposableSync, readdirSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ConfigError } from '../../lib/api/errors.ts';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { ownModule } from '../../lib/deploy/own-module.ts';

/** Beside the code, so that a function's code and its settings change in one step. */
export const SETTINGS_FILE = 'settings.json';

/** A temporary folder that holds what each function runs, under its name. */
export function buildAssets({ modules, settings }: Deployment): Disposable & { path: string } {
  using cleanup = new DisposableStack();
  const { path } = cleanup.use(mkdtempDisposableSync(join(tmpdir(), 'outrigger-assets-')));
  const input = JSON.stringify({
    path,
    webhook: settings.webhook !== undefined,
    modules: modules.map(({ file, reconciler: { name } }) => ({ file, reconciler: { name } })),
  });
  try {
    // A construct cannot wait for a promise, but it can for a process.
    execFileSync(process.execPath, [ownModule('infra/constructs/bundler')], { input, stdio: 'pipe' });
  } catch (error) {
    throw new ConfigError(`Cannot bundle the functions. ${(error as { stderr?: Buffer }).stderr ?? error}`);
  }
  for (const part of readdirSync(path)) writeFileSync(join(path, part, SETTINGS_FILE), JSON.stringify(settings));
  const kept = cleanup.move();
  return { path, [Symbol.dispose]: () => kept.dispose() };
}

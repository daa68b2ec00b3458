// The launcher lets Outrigger start on a machine that has only Node 20. It finds or installs Node
// 24 (`node.mjs`), installs a clone's packages, and runs the real script on that Node.
// `programs.mjs` does the same for etcd and the Kubernetes programs. Both install into a per-user
// cache (`cache.mjs`), from conda-forge or from the official releases (`download.mjs`). Because
// this folder runs first, it is plain JavaScript and imports no package.

import { spawn } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findNode } from './node.mjs';
import { cacheDirectory, runToEnd, SetupError, thisMachine } from './setup.mjs';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** True in a clone, which has sources and installs its own packages; false in an installed package. */
export const isCheckout = existsSync(join(root, 'lib/cli/main.ts'));

/**
 * Runs a script on Node 24, after installing that Node and the packages if they are missing.
 * Signals are passed on to the script, and this process exits with the script's exit code.
 * @param {() => string} script Returns the script's path. It is called after the packages are installed.
 * @param {string[]} args
 * @returns {Promise<void>}
 */
export async function launch(script, args) {
  const parent = process.ppid;
  try {
    const node = await findNode();
    if (isCheckout) await installPackages(node);
    const child = spawn(node, [script(), ...args], {
      stdio: 'inherit',
      env: {
        // Node caches compiled code there, which speeds up later starts. It carries on if it cannot
        // write there.
        NODE_COMPILE_CACHE: join(cacheDirectory(thisMachine), 'compiled'),
        ...process.env,
        OUTRIGGER_LAUNCHER_PID: String(process.pid),
      },
    });
    for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP'])) {
      process.on(signal, () => child.kill(signal));
    }
    // npm runs us through a shell that does not pass signals on. If npm is killed, the only sign is
    // that our parent process changes.
    if (['start', 'outrigger', 'npx'].includes(process.env.npm_lifecycle_event ?? '')) {
      setInterval(() => process.ppid !== parent && !child.killed && child.kill('SIGTERM'), 500);
    }
    child.on('exit', (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : (code ?? 1)));
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    console.error(`outrigger: ${error.message}`);
    process.exit(1);
  }
}

/**
 * Runs `npm ci` in a clone, unless the installed packages already match its lockfile.
 * @param {string} node The path of Node 24.
 * @returns {Promise<void>}
 */
export async function installPackages(node) {
  const installed = packagesIn(join(root, 'node_modules/.package-lock.json'));
  const complete = Object.entries(packagesIn(join(root, 'package-lock.json'))).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
  if (complete) return;

  thisMachine.say('installing packages with npm ci');
  // npm must run on Node 24 too, or it would leave out the optional packages that require a recent
  // Node.
  const env = { ...process.env, PATH: [dirname(node), process.env.PATH].join(delimiter) };
  await runToEnd(
    { ...thisMachine, env },
    'npm',
    ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--loglevel=error'],
    root,
  );
}

/**
 * @param {string} lockfile
 * @returns {Record<string, {version?: string, optional?: boolean}>}
 */
function packagesIn(lockfile) {
  return existsSync(lockfile) ? JSON.parse(readFileSync(lockfile, 'utf8')).packages : {};
}

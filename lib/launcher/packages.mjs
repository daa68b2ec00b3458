import { existsSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { runToEnd, thisMachine } from './setup.mjs';

/**
 * Runs `npm ci` in a clone, unless its packages are already those of its lockfile.
 * @param {string} root
 * @param {string} node
 * @returns {Promise<void>}
 */
export async function installPackages(root, node) {
  const installed = packagesIn(join(root, 'node_modules/.package-lock.json'));
  const complete = Object.entries(packagesIn(join(root, 'package-lock.json'))).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
  if (complete) return;

  thisMachine.say('installing packages with npm ci');
  // npm runs on Node 24 too, or it would leave out optional packages that ask for a recent Node.
  const env = { ...process.env, PATH: [dirname(node), process.env.PATH].join(delimiter) };
  await runToEnd({ ...thisMachine, env }, 'npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit'], root);
}

/**
 * @param {string} lockfile
 * @returns {Record<string, {version?: string, optional?: boolean}>}
 */
function packagesIn(lockfile) {
  return existsSync(lockfile) ? JSON.parse(readFileSync(lockfile, 'utf8')).packages : {};
}

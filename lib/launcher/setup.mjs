// What the installers share: a description of the machine, which tests replace, and ways to find
// and run programs.

import { spawn } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';

/** Something could not be found or installed. The message gives the cause and what the user can do. */
export class SetupError extends Error {}

/**
 * @typedef {object} Machine
 * @property {NodeJS.ProcessEnv} env
 * @property {string} platform
 * @property {string} arch
 * @property {(line: string) => void} say Shows progress.
 */

/**
 * Progress goes to standard error, so that a first run's `--json` output is still JSON.
 * @type {Machine}
 */
export const thisMachine = {
  env: process.env,
  platform: process.platform,
  arch: process.arch,
  say: (line) => console.error(`outrigger: ${line}`),
};

/**
 * @param {Machine} machine
 * @returns {string}
 */
export function cacheDirectory({ env }) {
  return resolve(env.OUTRIGGER_CACHE || join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'outrigger'));
}

/**
 * @param {Machine} machine
 * @returns {string[]}
 */
export function pathDirectories({ env }) {
  return (env.PATH ?? '').split(delimiter).filter(Boolean);
}

/**
 * Every executable file of that name in the directories, in their order.
 * @param {string} name
 * @param {string[]} directories
 * @returns {string[]}
 */
export function executables(name, directories) {
  return directories
    .map((directory) => resolve(directory, name))
    .filter((file) => {
      try {
        accessSync(file, constants.X_OK);
        return statSync(file).isFile();
      } catch {
        return false;
      }
    });
}

/**
 * Runs a program until it exits, and prints a progress line every ten seconds. The program's own
 * output is shown only if it fails.
 * @param {Machine} machine
 * @param {string} program
 * @param {string[]} args
 * @param {string} [cwd]
 * @returns {Promise<void>}
 */
export function runToEnd(machine, program, args, cwd) {
  const started = Date.now();
  const progressTimer = setInterval(
    () => machine.say(`  still working (${Math.round((Date.now() - started) / 1000)} s)`),
    1e4,
  );
  /** @type {Promise<void>} */
  const ended = new Promise((done, fail) => {
    const child = spawn(program, args, { cwd, env: machine.env, stdio: ['ignore', 'pipe', 'pipe'] });
    let output = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        output = (output + chunk).slice(-2000);
      });
    }
    child.on('error', (error) => fail(new SetupError(`${program} did not start: ${error.message}`)));
    child.on('close', (code) => (code === 0 ? done() : fail(new SetupError(`${program} failed:\n${output.trim()}`))));
  });
  return ended.finally(() => clearInterval(progressTimer));
}

import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { findCached, install } from './cache.mjs';
import { downloadArchive, fetchChecksum } from './download.mjs';
import { executables, pathDirectories, SetupError, thisMachine } from './setup.mjs';

/** @import { Machine } from './setup.mjs' */

const MAJOR = 24;

/** @type {import('./cache.mjs').Tool} */
const NODE = {
  id: `node-${MAJOR}`,
  title: `Node ${MAJOR}`,
  conda: [`nodejs=${MAJOR}`],
  programs: ['node'],
  manualAdvice: `Install Node ${MAJOR} or later yourself and put it on PATH.`,
  async download(machine, folder) {
    const base = `${machine.env.OUTRIGGER_NODE_MIRROR || 'https://nodejs.org/dist'}/latest-v${MAJOR}.x`;
    const suffix = `-${machine.platform}-${machine.arch}.tar.gz`;
    const { name, sha256 } = await fetchChecksum(`${base}/SHASUMS256.txt`, (file) => file.endsWith(suffix));
    await downloadArchive(machine, `${base}/${name}`, sha256, folder);
  },
};

/**
 * Returns the path of Node 24 or later. It tries the running Node, then PATH, then the cache, and
 * then installs one.
 * @param {Machine} [machine]
 * @param {string} [running] This process's version.
 * @returns {Promise<string>}
 */
export async function findNode(machine = thisMachine, running = process.version) {
  if (isRecent(running)) return process.execPath;
  const onPath = executables('node', pathDirectories(machine)).find(
    (file) => file !== process.execPath && isRecent(spawnSync(file, ['--version'], { encoding: 'utf8' }).stdout ?? ''),
  );
  if (onPath) return onPath;
  if (machine.platform === 'win32') throw new SetupError(`${NODE.manualAdvice} The embedded stack needs WSL.`);
  return join(findCached(machine, NODE) ?? (await install(machine, NODE)), 'node');
}

/**
 * @param {string} version
 * @returns {boolean}
 */
function isRecent(version) {
  return Number(/^v(\d+)\./.exec(version)?.[1]) >= MAJOR;
}

import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { cached, install } from './cache.mjs';
import { downloadArchive, publishedChecksum } from './download.mjs';
import { executables, pathDirectories, SetupError, thisMachine } from './setup.mjs';

/** @import { Machine } from './setup.mjs' */

const MAJOR = 24;

/** @type {import('./cache.mjs').Tool} */
const NODE = {
  id: `node-${MAJOR}`,
  title: `Node ${MAJOR}`,
  conda: [`nodejs=${MAJOR}`],
  programs: ['node'],
  otherwise: `Install Node ${MAJOR} or later yourself and put it on PATH.`,
  async download(machine, folder) {
    const base = `${machine.env.OUTRIGGER_NODE_MIRROR || 'https://nodejs.org/dist'}/latest-v${MAJOR}.x`;
    const suffix = `-${machine.platform}-${machine.arch}.tar.gz`;
    const { name, sha256 } = await publishedChecksum(`${base}/SHASUMS256.txt`, (file) => file.endsWith(suffix));
    await downloadArchive(machine, `${base}/${name}`, sha256, folder);
  },
};

/**
 * The path of a Node 24 or later: this one, one on PATH, the cached one, or one installed now.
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
  if (machine.platform === 'win32') throw new SetupError(`${NODE.otherwise} The embedded stack needs WSL.`);
  return join(cached(machine, NODE) ?? (await install(machine, NODE)), 'node');
}

/**
 * @param {string} version
 * @returns {boolean}
 */
function isRecent(version) {
  return Number(/^v(\d+)\./.exec(version)?.[1]) >= MAJOR;
}

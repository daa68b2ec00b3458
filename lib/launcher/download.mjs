// Downloads from a tool's official release site. A file is kept only if its SHA-256 matches the
// published one.

import { createHash } from 'node:crypto';
import { mkdir, open, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { runToEnd, SetupError } from './setup.mjs';

/** @import { Machine } from './setup.mjs' */

const IDLE_TIMEOUT_MS = 60_000;

/**
 * Fetches a URL and passes its body to `onChunk`. It gives up if the server sends nothing for a
 * minute.
 * @param {string} url
 * @param {(chunk: Uint8Array, total: number) => unknown} onChunk
 * @returns {Promise<void>}
 */
async function streamBody(url, onChunk) {
  const stop = new AbortController();
  const idleTimer = setTimeout(() => stop.abort(new Error(`no data for ${IDLE_TIMEOUT_MS / 1000} s`)), IDLE_TIMEOUT_MS);
  try {
    const response = await fetch(url, { signal: stop.signal });
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    for await (const chunk of response.body) {
      idleTimer.refresh();
      await onChunk(chunk, Number(response.headers.get('content-length')));
    }
  } catch (error) {
    const { message, cause } = /** @type {Error} */ (error);
    throw new SetupError(`could not fetch ${url}: ${cause instanceof Error ? cause.message : message}`);
  } finally {
    clearTimeout(idleTimer);
  }
}

/**
 * Fetches a checksum file, which holds lines of `HASH  NAME` or one bare hash, and returns the
 * first wanted entry.
 * @param {string} url
 * @param {(name: string) => boolean} wanted
 * @returns {Promise<{sha256: string, name: string}>}
 */
export async function fetchChecksum(url, wanted) {
  let text = '';
  await streamBody(url, (chunk) => {
    text += Buffer.from(chunk).toString('latin1');
  });
  for (const line of text.split('\n')) {
    const [, sha256, name = ''] = /^([0-9a-f]{64})(?:\s+\*?([\w.-]+))?$/.exec(line.trim()) ?? [];
    if (sha256 && wanted(name)) return { sha256, name };
  }
  throw new SetupError(`${url} has no checksum for this machine`);
}

/**
 * Downloads an executable file, and deletes it again if its checksum is wrong.
 * @param {Machine} machine
 * @param {string} url
 * @param {string} sha256
 * @param {string} file
 * @returns {Promise<void>}
 */
export async function downloadFile(machine, url, sha256, file) {
  machine.say(`  downloading ${url}`);
  await mkdir(dirname(file), { recursive: true });
  const hash = createHash('sha256');
  const handle = await open(file, 'w', 0o755);
  let received = 0;
  let shownAt = Date.now();
  await streamBody(url, (chunk, total) => {
    hash.update(chunk);
    received += chunk.length;
    if (Date.now() - shownAt > 2000) {
      shownAt = Date.now();
      machine.say(`  ${Math.round(received / 1e6)} of ${total ? Math.round(total / 1e6) : '?'} MB`);
    }
    return handle.appendFile(chunk);
  }).finally(() => handle.close());
  const actual = hash.digest('hex');
  if (actual === sha256) return;
  await rm(file);
  throw new SetupError(`${url} has the SHA-256 ${actual}, but its makers publish ${sha256}. It was discarded.`);
}

/**
 * Downloads a `.tar.gz` and unpacks it into `folder`.
 * @param {Machine} machine
 * @param {string} url
 * @param {string} sha256
 * @param {string} folder
 * @param {number} [depth] How many top folders to strip from its files' paths.
 * @returns {Promise<void>}
 */
export async function downloadArchive(machine, url, sha256, folder, depth = 1) {
  const archive = join(folder, 'download.tar.gz');
  await downloadFile(machine, url, sha256, archive);
  await runToEnd(machine, 'tar', ['-xzf', archive, '-C', folder, `--strip-components=${depth}`, '--no-same-owner']);
  await rm(archive);
}

// What `-f` names: files, folders and standard input.
import { createReadStream, readdirSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { ConfigError, messageOf } from '../../api/errors.ts';
import { compareText } from '../../api/values/text.ts';
import type { Warn } from '../../kube/yaml/read.ts';

/** Of all input together. It is checked before anything is parsed. */
const MAX_INPUT_BYTES = 16 * 1024 * 1024;
const TOO_LARGE = 'brings the input past 16 MiB, which is the most that is read. Pass less at a time.';
const MANIFEST = /\.(?:ya?ml|json)$/i;

export interface InputFile {
  name: string;
  content: Buffer;
}

export interface FileOptions {
  recursive?: boolean | undefined;
  warn: Warn;
}

/** In the order given, and within a folder by name. `-` is standard input. */
export async function readFiles(paths: readonly string[], options: FileOptions): Promise<InputFile[]> {
  const files: InputFile[] = [];
  let room = MAX_INPUT_BYTES;
  for (const path of paths.flatMap((each) => (each === '-' ? each : filesAt(each, options)))) {
    const name = path === '-' ? 'standard input' : path;
    const content = await readAtMost(room, name, path === '-' ? process.stdin : createReadStream(path));
    room -= content.length;
    files.push({ name, content });
  }
  return files;
}

/** Goes by what arrives, since a pipe has no size. */
async function readAtMost(limit: number, name: string, stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > limit) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw unreadable(name, error);
  }
  if (size > limit) throw new ConfigError(`${name} ${TOO_LARGE}`);
  return Buffer.concat(chunks);
}

function filesAt(path: string, options: FileOptions): string[] {
  if (/^https?:\/\//.test(path)) throw new ConfigError('A URL is not fetched. Download it, or pipe it in with -f -.');
  if (!statOf(path).isDirectory()) return [path];
  const { own, nested } = manifestsIn(path, options.recursive ?? false);
  if (own.length === 0) {
    const advice = nested.length > 0 ? 'Add -R to read its subfolders.' : 'Name a file or another folder.';
    throw new ConfigError(`${path} has no .yaml, .yml or .json file. ${advice}`);
  }
  // What is left out of a Work is pruned, so it must not be left out in silence.
  for (const folder of nested) options.warn(`${folder} is a subfolder, and is not read. Add -R to read it.`);
  return own;
}

/** Hidden files are editors' and archivers' litter. Links to folders are not followed, as by kubectl: they may loop. */
function manifestsIn(folder: string, recursive: boolean): { own: string[]; nested: string[] } {
  const found = { own: [] as string[], nested: [] as string[] };
  const entries = attempt(folder, () => readdirSync(folder, { withFileTypes: true }));
  for (const entry of entries.filter(({ name }) => !name.startsWith('.')).sort((a, b) => compareText(a.name, b.name))) {
    const path = join(folder, entry.name);
    if (!entry.isDirectory()) {
      if (MANIFEST.test(entry.name)) found.own.push(path);
    } else if (recursive) found.own.push(...manifestsIn(path, true).own);
    else found.nested.push(path);
  }
  return found;
}

function statOf(path: string): Stats {
  return attempt(path, () => statSync(path));
}

function attempt<Result>(path: string, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    throw unreadable(path, error);
  }
}

function unreadable(name: string, error: unknown): ConfigError {
  const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
  return new ConfigError(
    isMissing ? `${name} does not exist. Check the path.` : `Cannot read ${name}: ${messageOf(error)}`,
  );
}

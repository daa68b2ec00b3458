// Reads what `-f` names: files, folders and standard input.
import { createReadStream, readdirSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { ConfigError, messageOf } from '../api/errors.ts';
import { compareText } from '../api/values/text.ts';
import type { Warn } from '../kube/yaml/read.ts';

/** The limit for all input together. It is checked before anything is parsed. */
const DEFAULT_LIMIT = { bytes: 16 * 1024 * 1024, text: '16 MiB' };
const MANIFEST_EXTENSION = /\.(?:ya?ml|json)$/i;

export interface InputFile {
  name: string;
  content: Buffer;
}

export interface FileOptions {
  recursive?: boolean | undefined;
  warn: Warn;
  /** @default 16 MiB */
  limit?: typeof DEFAULT_LIMIT;
}

/** Reads the paths in the order given, and a folder's files by name. `-` is standard input. */
export async function readFiles(paths: readonly string[], options: FileOptions): Promise<InputFile[]> {
  const files: InputFile[] = [];
  const { limit = DEFAULT_LIMIT } = options;
  let bytesLeft = limit.bytes;
  for (const path of paths.flatMap((each) => (each === '-' ? each : filesAt(each, options)))) {
    const name = path === '-' ? 'standard input' : path;
    const content = await readAtMost(bytesLeft, name, path === '-' ? process.stdin : createReadStream(path));
    if (!content) {
      throw new ConfigError(
        `${name} brings the input past ${limit.text}, which is the most that is read. Pass less at a time.`,
      );
    }
    bytesLeft -= content.length;
    files.push({ name, content });
  }
  return files;
}

/** Counts the bytes as they arrive, since the size of a pipe is not known beforehand. */
async function readAtMost(limit: number, name: string, stream: Readable): Promise<Buffer | undefined> {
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
  return size > limit ? undefined : Buffer.concat(chunks);
}

function filesAt(path: string, options: FileOptions): string[] {
  if (/^https?:\/\//.test(path)) throw new ConfigError('A URL is not fetched. Download it, or pipe it in with -f -.');
  if (!statOf(path).isDirectory()) return [path];
  const { files, skippedFolders } = manifestsIn(path, options.recursive ?? false);
  if (files.length === 0) {
    const advice = skippedFolders.length > 0 ? 'Add -R to read its subfolders.' : 'Name a file or another folder.';
    throw new ConfigError(`${path} has no .yaml, .yml or .json file. ${advice}`);
  }
  // A Work deletes the objects that it no longer lists, so a subfolder must not be skipped
  // silently.
  for (const folder of skippedFolders) options.warn(`${folder} is a subfolder, and is not read. Add -R to read it.`);
  return files;
}

/**
 * Hidden files are skipped, because editors and archivers leave them behind. As in kubectl, links
 * to folders are not followed, because they can form a loop.
 */
function manifestsIn(folder: string, recursive: boolean): { files: string[]; skippedFolders: string[] } {
  const found = { files: [] as string[], skippedFolders: [] as string[] };
  const entries = explainingErrors(folder, () => readdirSync(folder, { withFileTypes: true }));
  for (const entry of entries.filter(({ name }) => !name.startsWith('.')).sort((a, b) => compareText(a.name, b.name))) {
    const path = join(folder, entry.name);
    if (!entry.isDirectory()) {
      if (MANIFEST_EXTENSION.test(entry.name)) found.files.push(path);
    } else if (recursive) found.files.push(...manifestsIn(path, true).files);
    else found.skippedFolders.push(path);
  }
  return found;
}

function statOf(path: string): Stats {
  return explainingErrors(path, () => statSync(path));
}

function explainingErrors<Result>(path: string, read: () => Result): Result {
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

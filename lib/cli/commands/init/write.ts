import { lstatSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ConfigError, messageOf } from '../../../api/errors.ts';

/** A repository that was just made often has these, and the project works without ours. */
const DISPENSABLE = ['README.md', '.gitignore'];

/** Overwrites nothing, and writes nothing unless all that matters can be written. Returns the files it left alone. */
export function writeProject(directory: string, files: Record<string, string>): string[] {
  try {
    if (statSync(directory, { throwIfNoEntry: false })?.isDirectory() === false)
      throw new ConfigError(`${directory} is a file. Name a new or empty folder.`);
    const existing = Object.keys(files).filter((path) => lstatSync(join(directory, path), { throwIfNoEntry: false }));
    const clashes = existing.filter((path) => !DISPENSABLE.includes(path));
    if (clashes.length > 0)
      throw new ConfigError(`${directory} already has ${clashes.join(', ')}. Name a new or empty folder.`);
    const wanted = Object.entries(files).filter(([path]) => !existing.includes(path));
    for (const [path] of wanted) mkdirSync(dirname(join(directory, path)), { recursive: true });
    for (const [path, content] of wanted) writeFileSync(join(directory, path), content, { flag: 'wx' });
    return existing;
  } catch (error) {
    if (error instanceof ConfigError) throw error;
    throw new ConfigError(`Cannot write to ${directory}: ${messageOf(error)}. Choose another folder.`);
  }
}

// `input/` reads the files that a user gives to a command. This file has lib/input read what `-f`
// names. The other files read health rules, certificates and settings.
import { oneLine } from '../../api/values/text.ts';
import { type InputFile, readFiles } from '../../input/files.ts';
import { type FileObject, objectsIn } from '../../input/objects.ts';
import type { Located } from '../../kube/yaml/read.ts';
import { UsageError, userDirectory } from '../arguments.ts';

export interface InputOptions {
  filename: string[];
  recursive?: boolean;
}

export function warn(message: string): void {
  console.error(`outrigger: warning: ${oneLine(message)}`);
}

/**
 * The files that `-f` names. This also changes the working directory to the user's, so that relative
 * paths mean what they typed.
 */
export function readInputFiles({ filename, recursive }: InputOptions): Promise<InputFile[]> {
  if (filename.filter((path) => path === '-').length > 1) throw new UsageError('Standard input can be read only once.');
  process.chdir(userDirectory());
  return readFiles(filename, { recursive, warn });
}

/** The objects in those files. They are parsed lazily, so a caller can stop early. */
export async function readInput(options: InputOptions): Promise<Iterable<Located<FileObject>>> {
  return objectsIn(await readInputFiles(options), warn);
}

import { oneLine } from '../../api/values/text.ts';
import type { Located } from '../../kube/yaml/read.ts';
import { UsageError, userDirectory } from '../arguments.ts';
import { readFiles } from './files.ts';
import { type FileObject, objectsIn } from './objects.ts';

export interface InputOptions {
  filename: string[];
  recursive?: boolean;
}

export function warn(message: string): void {
  console.error(`outrigger: warning: ${oneLine(message)}`);
}

/** The objects that `-f` names. They are parsed as they are taken. */
export async function readInput({ filename, recursive }: InputOptions): Promise<Iterable<Located<FileObject>>> {
  if (filename.filter((path) => path === '-').length > 1) throw new UsageError('Standard input can be read only once.');
  process.chdir(userDirectory());
  return objectsIn(await readFiles(filename, { recursive, warn }), warn);
}

import { existsSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ConfigError } from '../../../api/errors.ts';
import { crdsIn } from '../../../input/crds.ts';
import { UsageError } from '../../arguments.ts';
import { readInputFiles, warn } from '../../input/objects.ts';
import { HEADER, moduleOf, servedKindsOf } from './kinds.ts';

export interface ImportOptions {
  kind?: string[];
  output?: string;
}

export async function importKinds(filename: string[], { kind: wanted, output }: ImportOptions): Promise<void> {
  const files = await readInputFiles({ filename, recursive: true });
  const all = servedKindsOf(crdsIn(files, warn));
  const names = [...new Set(all.map(({ kind }) => kind.kind))];
  const missing = wanted?.find((name) => !names.includes(name));
  if (missing) throw new UsageError(`There is no kind ${missing} in the input. Choose from: ${names.join(', ')}.`);
  const chosen = all.filter(({ kind }) => !wanted || wanted.includes(kind.kind));
  const text = await moduleOf(chosen);
  if (output === undefined) return void process.stdout.write(text);

  if (existsSync(output) && !(await readFile(output, 'utf8')).includes(HEADER)) {
    throw new ConfigError(`${output} exists, and is not from an earlier import. Name another file.`);
  }
  await mkdir(dirname(output), { recursive: true });
  await writeFile(output, text);
  console.log(`Wrote ${chosen.map(({ name }) => name).join(', ')} to ${output}.`);
}

import { toJson } from '../core/json.ts';
import { type Wrapping, wrapAsWork } from '../manifests/wrap.ts';
import { writeDocument } from '../yaml/write.ts';
import { type InputOptions, readInput, warn } from './manifest-input.ts';

export async function work(
  name: string,
  options: InputOptions & Omit<Wrapping, 'name'> & { json?: boolean },
): Promise<void> {
  const wrapped = wrapAsWork(await readInput(options), { ...options, name }, warn);
  process.stdout.write(options.json ? `${toJson(wrapped, 2)}\n` : writeDocument(wrapped));
}

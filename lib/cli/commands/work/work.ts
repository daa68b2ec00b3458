import { toJson } from '../../../api/values/json.ts';
import { writeDocument } from '../../../kube/yaml/write.ts';
import { type InputOptions, readInput, warn } from '../../input/manifest-input.ts';
import { type Wrapping, wrapAsWork } from './wrap.ts';

export async function work(
  name: string,
  options: InputOptions & Omit<Wrapping, 'name'> & { json?: boolean },
): Promise<void> {
  const wrapped = wrapAsWork(await readInput(options), { ...options, name }, warn);
  process.stdout.write(options.json ? `${toJson(wrapped, 2)}\n` : writeDocument(wrapped));
}

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { LocalFunction } from '../../lib/local/aws/lambda.ts';
import { newFolder } from '../support/project.ts';

it('starts no instance for a message that arrives while the stack stops', async () => {
  const bundle = join(newFolder(), 'index.mjs');
  writeFileSync(bundle, 'export const handler = (event) => event;');
  const fn = new LocalFunction({ name: 'echo', timeoutSeconds: 30 }, bundle, {}, () => {});
  expect(await fn.invoke('first')).toBe('first');
  await fn[Symbol.asyncDispose]();
  await expect(fn.invoke('late')).rejects.toThrow('The function echo has been stopped.');
});

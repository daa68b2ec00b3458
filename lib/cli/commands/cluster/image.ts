import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { shellWord } from '../../../core/shell.ts';
import { writeImageContext } from '../../../deploy/manifests/forwarder-bundle.ts';

export async function image(directory: string): Promise<void> {
  // Whoever has a Dockerfile there has changed its base image, or meant another directory.
  const keep = existsSync(join(directory, 'Dockerfile'));
  await writeImageContext(directory).catch((error: unknown) => {
    throw new ConfigError(`Cannot write to ${directory}: ${messageOf(error)}. Name another directory.`);
  });
  if (keep) console.log('The Dockerfile that was there is kept.');
  console.log(`Build it with: docker build -t IMAGE ${shellWord(directory)}`);
}

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { shellWord } from '../../../core/shell.ts';
import { writeImageContext } from '../../../deploy/manifests/forwarder-bundle.ts';

export async function image(directory: string): Promise<void> {
  // An existing Dockerfile is never overwritten: the user has either changed its base image, or
  // named the wrong directory.
  const hadDockerfile = existsSync(join(directory, 'Dockerfile'));
  await writeImageContext(directory).catch((error: unknown) => {
    throw new ConfigError(`Cannot write to ${directory}: ${messageOf(error)}. Name another directory.`);
  });
  if (hadDockerfile) console.log('The Dockerfile that was there is kept.');
  console.log(`Build it with: docker build -t IMAGE ${shellWord(directory)}`);
}

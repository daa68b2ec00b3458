import { existsSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { extname, join } from 'node:path';
import { bundleOwnSource } from '../bundle/bundle.ts';
import { ownModule } from '../own-module.ts';

/** The bundle's file name, in the ConfigMap and in the image. */
export const BUNDLE_FILE = 'forwarder.mjs';

let bundling: Promise<string> | undefined;

/** `outrigger forward` as one file that needs no package. It is the same for every cluster, and so is built once. */
export function bundleForwarder(): Promise<string> {
  bundling ??= buildBundle();
  return bundling;
}

async function buildBundle(): Promise<string> {
  const directory = await mkdtemp(join(tmpdir(), 'outrigger-forwarder-'));
  try {
    await bundleOwnSource(`import ${JSON.stringify(ownModule('lib/cli/commands/forward/main'))};`, directory, {
      splitting: false,
      minifyIdentifiers: true,
      keepNames: true,
      lineLimit: 500,
    });
    return await readFile(join(directory, 'index.mjs'), 'utf8');
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

/** Writes everything that `docker build` needs. An existing Dockerfile is kept. */
export async function writeImageContext(directory: string): Promise<void> {
  // In the installed package this module is under `dist`, and the Dockerfile is not.
  const dockerfileFolder = extname(import.meta.filename) === '.ts' ? '.' : '../../../../lib/deploy/manifests';
  const bundle = await bundleForwarder();
  await mkdir(directory, { recursive: true });
  const dockerfile = join(directory, 'Dockerfile');
  if (!existsSync(dockerfile)) await copyFile(join(import.meta.dirname, dockerfileFolder, 'Dockerfile'), dockerfile);
  await writeFile(join(directory, BUNDLE_FILE), bundle);
}

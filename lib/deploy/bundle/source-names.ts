// How source files are named in a function's stack traces. The names do not depend on where the
// project is checked out, so every machine builds the same asset.
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join, relative, resolve, sep } from 'node:path';

const PACKAGE = 'outrigger-k8s';
const OWN_ROOT = join(import.meta.dirname, '../../..');
const OWN_FOLDERS = ['lib', 'functions'].map((folder) => join(OWN_ROOT, folder, sep));

/** Such as `reconcilers/site.ts`, `outrigger-k8s/lib/api/key.ts` or `node_modules/zod/index.js`. */
export function sourceNameOf(path: string): string {
  if (OWN_FOLDERS.some((folder) => path.startsWith(folder))) return join(PACKAGE, relative(OWN_ROOT, path));
  const inPackage = path.lastIndexOf(`${sep}node_modules${sep}`);
  return inPackage >= 0 ? path.slice(inPackage + 1) : relative(process.cwd(), path);
}

/** Replaces the paths in a bundle's source maps, which esbuild writes relative to the bundle. */
export async function nameSourcesIn(outdir: string): Promise<void> {
  for (const name of (await readdir(outdir)).filter((each) => each.endsWith('.map'))) {
    const map: { sources: string[] } = JSON.parse(await readFile(join(outdir, name), 'utf8'));
    const sources = map.sources.map((source) =>
      source.startsWith('.') ? sourceNameOf(resolve(outdir, decodeURIComponent(source))) : `${PACKAGE}/${source}`,
    );
    await writeFile(join(outdir, name), JSON.stringify({ ...map, sources, sourcesContent: undefined }));
  }
}

/** The innermost line of the user's own source in a function's stack trace, such as `reconcilers/site.ts:15`. */
export function thrownAt(stack: string): string | undefined {
  const places = stack.matchAll(/^ +at (?:.*? \(|async )?(.+:\d+):\d+\)?$/gm).map(([, place = '']) => place);
  return places.find(
    (place) => ![`${PACKAGE}/`, 'node_modules/', 'node:', 'file:'].some((ours) => place.startsWith(ours)),
  );
}

// Finds where this copy of the package came from. The package is not published on npm, so a new
// project must depend on the same path or URL.
import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, extname, join, resolve } from 'node:path';
import { ConfigError } from '../../../api/errors.ts';
import { decodeText } from '../../../files/decode.ts';

export const PACKAGE = 'outrigger-k8s';

/**
 * The folder with our package.json. The compiled copy of this file is one level deeper, in `dist`.
 */
export const packageRoot: string = join(
  import.meta.dirname,
  extname(import.meta.filename) === '.ts' ? '../../../..' : '../../../../..',
);

/** What a package.json must say to depend on the copy in `root`. */
export function originOf(root: string): string {
  if (basename(dirname(root)) !== 'node_modules') return `file:${root}`;
  // A project and npx's cache both have a package.json beside node_modules, which records the
  // source. A global installation has none.
  const home = dirname(dirname(root));
  const manifest = join(home, 'package.json');
  const { dependencies, devDependencies } = existsSync(manifest) ? JSON.parse(decodeText(readFileSync(manifest))) : {};
  const spec: unknown = dependencies?.[PACKAGE] ?? devDependencies?.[PACKAGE];
  if (typeof spec === 'string') return absoluteSpec(spec, home);
  throw new ConfigError(
    `npm has not recorded where ${root} came from. Name its git URL, tarball or folder with --from.`,
  );
}

/** Makes an npm dependency specifier that is a path absolute, so that it works from any folder. */
export function absoluteSpec(spec: string, base: string): string {
  const isPath = /^(file:(?!\/\/)|\.{0,2}\/)/.test(spec) || existsSync(resolve(base, spec));
  if (!isPath) return spec;
  const path = resolve(base, spec.replace(/^file:/, ''));
  if (!existsSync(path))
    throw new ConfigError(`${path} does not exist. Name the git URL, tarball or folder of ${PACKAGE} with --from.`);
  return `file:${path}`;
}

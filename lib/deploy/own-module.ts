import { extname, join } from 'node:path';

/**
 * The absolute path of one of this package's modules, for a bundler or a child process. It is a
 * TypeScript file in a clone, and a JavaScript file under `dist` in the installed package.
 * @param path From the repository's root and without an extension, such as `lib/cli/main`.
 */
export function ownModule(path: string): string {
  return join(import.meta.dirname, '../..', `${path}${extname(import.meta.filename)}`);
}

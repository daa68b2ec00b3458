// Keeps our own code that a function does not need out of what it loads at its start.
//
// esbuild assumes that importing a module may have effects. So it keeps a module none of whose
// exports is used, and builds its zod schemas at each cold start. It also loads at the start all that
// a used index file re-exports, even what only a dynamic import needs, such as the definitions of
// Kubernetes' templates for `outrigger doctor`.
import { readFile } from 'node:fs/promises';
import { dirname, extname, join, resolve, sep } from 'node:path';
import type { Plugin } from 'esbuild';
import { ownModule } from '../own-module.ts';

/** Importing a module of these folders does nothing but define its exports. */
const PURE_FOLDERS = ['api', 'apply', 'core', 'health', 'reconcilers'].map((folder) =>
  join(import.meta.dirname, '../..', folder, sep),
);

const API_INDEX = ownModule('lib/api/index');
const INDEXES = [API_INDEX, ownModule('lib/apply/index')];
const RE_EXPORT = 're-export:';

export const WITHOUT_UNUSED_MODULES: Plugin = {
  name: 'without-unused-modules',
  setup(builder): void {
    builder.onResolve({ filter: /^outrigger-k8s$/ }, () => ({ path: API_INDEX, sideEffects: false }));
    builder.onResolve({ filter: new RegExp(`^\\..*\\${extname(API_INDEX)}$`) }, ({ path, resolveDir }) => {
      const file = resolve(resolveDir, path);
      return PURE_FOLDERS.some((folder) => file.startsWith(folder)) ? { path: file, sideEffects: false } : null;
    });

    // A name that is imported through `export { name } from` counts as a use of the index, and one
    // that comes through `export * from` does not. So each such statement moves to a module of its
    // own, which the index re-exports with a star.
    builder.onLoad({ filter: /index\.[jt]s$/ }, async ({ path }) => {
      if (!INDEXES.includes(path)) return null;
      const contents = (await readFile(path, 'utf8')).replace(
        /^export \{[^}]*\} from .+;$/gm,
        (statement) => `export * from ${JSON.stringify(RE_EXPORT + statement)};`,
      );
      return { contents, loader: 'ts' };
    });
    builder.onResolve({ filter: new RegExp(`^${RE_EXPORT}`) }, ({ path, importer }) => ({
      path: importer + path,
      namespace: 're-export',
      sideEffects: false,
      pluginData: { contents: path.slice(RE_EXPORT.length), resolveDir: dirname(importer) },
    }));
    builder.onLoad({ filter: /./, namespace: 're-export' }, ({ pluginData }) => ({ ...pluginData, loader: 'ts' }));
  },
};

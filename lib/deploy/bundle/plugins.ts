// The esbuild plugins: one that reads users' files, and three that keep what a bundle takes from Node
// and from other packages small and quick to load.
import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { dirname, join, resolve, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Plugin } from 'esbuild';
import { decodeText } from '../../files/decode.ts';
import { ownModule } from '../own-module.ts';

/**
 * Reads a user's source files, which may be UTF-16 where esbuild expects UTF-8. With `inPlace`,
 * `import.meta` in each file refers to that file and not to the temporary bundle, so that a config
 * can find the files beside it.
 */
export function userSources(inPlace: boolean): Plugin {
  const ours = ['lib', 'infra', 'functions'].map((folder) => join(import.meta.dirname, '../../..', folder, sep));
  return {
    name: 'user-sources',
    setup(builder): void {
      builder.onLoad({ filter: /\.([cm]?[jt]s|json)$/i }, async ({ path }) => {
        if (path.includes(`${sep}node_modules${sep}`) || ours.some((folder) => path.startsWith(folder))) return null;
        const loader = /json$/i.test(path) ? 'json' : /ts$/i.test(path) ? 'ts' : 'js';
        const meta = { dirname: dirname(path), filename: path, url: pathToFileURL(path).href };
        const text = decodeText(await readFile(path));
        if (!inPlace || loader === 'json') return { loader, contents: text };
        const contents = text.replace(/\bimport\.meta\.(dirname|filename|url)\b/g, (_, name: keyof typeof meta) =>
          JSON.stringify(meta[name]),
        );
        return { loader, contents };
      });
    },
  };
}

const SDK_HTTP_HANDLER = join(sep, '@smithy', 'node-http-handler', sep);

/**
 * Loads Node's built-in modules through `process.getBuiltinModule`, to shorten the cold start. Many
 * of their exports load further modules when they are first read, and Node's own ES import reads
 * them all, so that importing `node:http` loads undici. esbuild's wrapper for importing CommonJS
 * sets off some of them too. So an `import` statement gets an ES module with one declaration for each
 * export, of which esbuild keeps only those that are used.
 */
export const LAZY_BUILT_INS: Plugin = {
  name: 'lazy-built-ins',
  setup(builder): void {
    builder.onResolve({ filter: /^(node:)?[a-z0-9_/]+$/ }, ({ path, kind, importer }) => {
      if (!isBuiltin(path)) return null;
      // A CommonJS module in a file of its own has only a default export, so `import()` is left to
      // Node. The SDK's handler needs no more than that, and would load undici for a local endpoint.
      if (kind === 'dynamic-import' && !importer.includes(SDK_HTTP_HANDLER)) return { external: true };
      const namespace = kind === 'import-statement' ? 'built-in' : 'whole-built-in';
      return { path: path.replace(/^(node:)?/, 'node:'), namespace, sideEffects: false };
    });
    builder.onLoad({ filter: /./, namespace: 'built-in' }, ({ path }) => ({ contents: exportsOfBuiltIn(path) }));
    builder.onLoad({ filter: /./, namespace: 'whole-built-in' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule(${JSON.stringify(path)});`,
    }));
  },
};

/** The names are those of the Node that builds. Listing them reads none of their values. */
function exportsOfBuiltIn(id: string): string {
  const load = `process.getBuiltinModule(${JSON.stringify(id)})`;
  const names = Object.keys(process.getBuiltinModule(id) ?? {}).filter((name) => name !== 'default');
  // esbuild drops an unused call that is marked as pure, but never the read of a property.
  const declarations = names.map(
    (name, index) =>
      `const value${index} = /* @__PURE__ */ (() => ${load}[${JSON.stringify(name)}])();` +
      `export { value${index} as ${JSON.stringify(name)} };`,
  );
  return [`export default /* @__PURE__ */ ${load};`, ...declarations].join('\n');
}

/** Resolves imports of our `kube/auth/plugins.ts` to `substitutes/kube-plugins.ts`. */
export const WITHOUT_KUBE_PLUGINS: Plugin = {
  name: 'without-kube-plugins',
  setup(builder): void {
    builder.onResolve({ filter: /\/plugins\.[jt]s$/ }, ({ path, resolveDir }) =>
      resolve(resolveDir, path) === ownModule('lib/kube/auth/plugins')
        ? { path: ownModule('lib/deploy/bundle/substitutes/kube-plugins') }
        : null,
    );
  },
};

/**
 * Leaves out the package `bowser`, with which the AWS SDK names the browser that it runs in. Nothing
 * calls that code on Node, but esbuild bundles the target of a dynamic import even when it drops the
 * import itself. A reconciler that imports `bowser` for its own use still gets it.
 */
export const WITHOUT_BROWSER_DETECTION: Plugin = {
  name: 'without-browser-detection',
  setup(builder): void {
    builder.onResolve({ filter: /^bowser$/ }, ({ importer, kind }) =>
      kind === 'dynamic-import' && importer.includes(`${sep}@aws-sdk${sep}`) ? { external: true } : null,
    );
  },
};

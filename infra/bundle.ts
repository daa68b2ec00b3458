// Builds what Lambda runs: for each function, a folder with an `index.mjs` that exports `handler` and needs no package.
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { extname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { type BuildFailure, type BuildOptions, build, stop } from 'esbuild';
import { ConfigError, messageOf } from '../lib/core/errors.ts';
import { reconcilePart } from '../lib/core/rbac.ts';
import type { Reconciler } from '../lib/core/reconciler.ts';

/** A reconciler, and the file whose default export it is. */
export interface ReconcilerModule {
  file: string;
  reconciler: Reconciler;
}

/** One of our own modules: TypeScript in a clone, JavaScript in the installed package. */
export function ownModule(path: string): string {
  return join(import.meta.dirname, '..', `${path}${extname(import.meta.filename)}`);
}

export const BUILT_IN_RECONCILERS: string[] = [ownModule('lib/reconcilers/work/reconciler')];

const OPTIONS: BuildOptions = {
  bundle: true,
  platform: 'node',
  target: 'node24',
  format: 'esm',
  mainFields: ['module', 'main'],
  outExtension: { '.js': '.mjs' },
  // CommonJS packages in an ES module bundle still call `require` for Node's own modules.
  banner: {
    js: "import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);",
  },
  // A second copy of the library would have error classes that the runtime does not recognise.
  alias: { 'outrigger-k8s': ownModule('lib/index') },
  // Lets a lone reconciler file, outside any project, import zod.
  nodePaths: [join(createRequire(import.meta.url).resolve('zod/package.json'), '../..')],
  logLevel: 'silent',
};

/** Compiles a file, and returns the reconciler that it exports. */
export async function loadReconciler(path: string): Promise<ReconcilerModule> {
  const file = resolve(path);
  if (!existsSync(file)) throw new ConfigError(`There is no file ${path}. Name the file that exports a reconciler.`);
  const outdir = await mkdtemp(join(tmpdir(), 'outrigger-load-'));
  try {
    await compile({ entryPoints: { index: file }, outdir });
    const { default: reconciler } = await import(pathToFileURL(join(outdir, 'index.mjs')).href).catch(
      (error: unknown) => {
        throw new ConfigError(`${path} failed to load: ${messageOf(error)}`);
      },
    );
    if (typeof reconciler?.reconcile !== 'function' || !reconciler.resource) {
      throw new ConfigError(`${path} exports no reconciler. End it with: export default defineReconciler(…)`);
    }
    return { file, reconciler };
  } finally {
    await rm(outdir, { recursive: true, force: true });
  }
}

/** Writes each function's bundle to a folder of its name in `directory`. */
export async function bundleFunctions(modules: readonly ReconcilerModule[], directory: string): Promise<void> {
  const from = (path: string): string => `from ${JSON.stringify(path)};`;
  const entries = [
    ...['relay', 'sweep', 'redrive'].map((name) => ({
      name,
      contents: `export { handler } ${from(ownModule(`functions/${name}`))}`,
    })),
    ...modules.map(({ file, reconciler }) => ({
      name: reconcilePart(reconciler),
      contents:
        `import { handlerFor } ${from(ownModule('functions/reconcile'))} import reconciler ${from(file)}` +
        'export const handler = handlerFor(reconciler);',
    })),
  ];
  await Promise.all(
    entries.map(({ name, contents }) =>
      compile({
        stdin: { contents, resolveDir: import.meta.dirname },
        entryNames: 'index',
        outdir: join(directory, name),
        // What is imported lazily, such as the kubeconfig reader, stays out of the cold start.
        splitting: true,
        minifyWhitespace: true,
        minifySyntax: true,
      }),
    ),
  );
}

let compiling = 0;

async function compile(options: BuildOptions): Promise<void> {
  compiling++;
  try {
    await build({ ...OPTIONS, ...options });
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    const lines = errors.map(({ location, text }) => (location ? `${location.file}:${location.line}: ${text}` : text));
    throw new ConfigError(lines.join('\n'));
  } finally {
    // esbuild's own process would otherwise idle for as long as ours runs, and outlive it by a moment.
    if (--compiling === 0) await stop();
  }
}

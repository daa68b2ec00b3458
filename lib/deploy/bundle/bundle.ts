// Loads users' files and builds what Lambda runs, both with esbuild. Each function gets a folder
// with an `index.mjs` that exports `handler` and needs no installed package.
//
// `plugins.ts` and `unused-modules.ts` have the esbuild plugins, and `substitutes/` the small modules
// that take the place of large ones which a bundle would never use. `source-names.ts` names the files
// in its source maps.
import { existsSync, readdirSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { type BuildFailure, type BuildOptions, build, stop } from 'esbuild';
import { type AnyReconciler, isController } from '../../api/controller.ts';
import { crdOf } from '../../api/crd.ts';
import { ConfigError, messageOf } from '../../api/errors.ts';
import { resourceName } from '../../api/object.ts';
import { unknownOptionOf } from '../../api/reconciler.ts';
import { oneLine } from '../../api/values/text.ts';
import { resourceInstalledFor } from '../../core/failure-record.ts';
import { outlineOf } from '../../core/outline.ts';
import { reconcilePart } from '../../core/rbac.ts';
import { checkAwsEvents } from '../../events/aws/rules.ts';
import { ownModule } from '../own-module.ts';
import { LAZY_BUILT_INS, userSources, WITHOUT_BROWSER_DETECTION, WITHOUT_KUBE_PLUGINS } from './plugins.ts';
import { buildOrReuse } from './reuse.ts';
import { nameSourcesIn, sourceNameOf } from './source-names.ts';
import { WITHOUT_UNUSED_MODULES } from './unused-modules.ts';

/** A reconciler, and the file whose default export it is. */
export interface ReconcilerModule {
  file: string;
  reconciler: AnyReconciler;
}

/**
 * The files of the built-in reconcilers. Each is in a folder named after its reconciler. That of
 * Bundles comes last, so that heartbeats keep going through the queue that they always have.
 */
export const BUILT_IN_RECONCILERS: string[] = readdirSync(join(import.meta.dirname, '../../reconcilers'))
  .sort()
  .sort((a, b) => Number(a === 'bundle') - Number(b === 'bundle'))
  .map((name) => ownModule(`lib/reconcilers/${name}/reconciler`))
  .filter((file) => existsSync(file));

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
  // Users' imports of this package resolve to the running copy, because a second copy would have
  // error classes that the runtime does not recognise. `/cdk` resolves to `defineConfig` alone, so
  // that reading a config does not load CDK.
  alias: {
    'outrigger-k8s': ownModule('lib/api/index'),
    'outrigger-k8s/cdk': ownModule('lib/deploy/config/define'),
    'outrigger-k8s/wake': ownModule('lib/events/aws/wake'),
  },
  // This lets a reconciler file that is outside any project import our copy of zod.
  nodePaths: [join(createRequire(import.meta.url).resolve('zod/package.json'), '../..')],
  logLevel: 'silent',
};

const FOR_LAMBDA: BuildOptions = {
  alias: {
    ...OPTIONS.alias,
    '@aws-sdk/credential-provider-node': ownModule('lib/deploy/bundle/substitutes/aws-credentials'),
  },
  sourcemap: 'external',
  sourcesContent: false,
};

const FOR_DEBUGGER: BuildOptions = { sourcemap: 'both', sourcesContent: true, minify: false };

const NAME_SOURCE_LINES = `import ${JSON.stringify(ownModule('lib/runtime/source-lines'))};`;

/** Compiles a user's file with all that it imports, and runs it. Each call reads the files afresh. */
export async function importFile(path: string): Promise<{ default: unknown }> {
  const outdir = await mkdtemp(join(tmpdir(), 'outrigger-load-'));
  try {
    await compile({ entryPoints: { index: resolve(path) }, outdir, plugins: [userSources(true)] });
    return await import(pathToFileURL(join(outdir, 'index.mjs')).href).catch((error: unknown) => {
      throw new ConfigError(`${path} failed to load: ${messageOf(error)}`);
    });
  } finally {
    await rm(outdir, { recursive: true, force: true });
  }
}

/** Loads the reconciler that is a file's default export. */
export async function loadReconciler(path: string): Promise<ReconcilerModule> {
  const file = resolve(path);
  if (!existsSync(file)) throw new ConfigError(`There is no file ${path}. Name the file that exports a reconciler.`);
  const builtIn = BUILT_IN_RECONCILERS.includes(file);
  const loaded = await (builtIn ? import(pathToFileURL(file).href) : importFile(path));
  const reconciler = loaded.default as AnyReconciler | undefined;
  if (typeof reconciler?.reconcile !== 'function' || !reconciler.resource) {
    throw new ConfigError(
      `${path} exports no reconciler. End it with: export default defineReconciler(…), or defineController(…)`,
    );
  }
  const unknown = !isController(reconciler) && unknownOptionOf(reconciler);
  if (unknown) warnOnce(`${sourceNameOf(file)}: ${unknown}`);
  return { file, reconciler };
}

const warned = new Set<string>();

/** A file is loaded several times by one command, as for each stage of a config. */
function warnOnce(message: string): void {
  if (!warned.has(message)) console.warn(`outrigger: warning: ${oneLine(message)}`);
  warned.add(message);
}

/**
 * Loads reconcilers, and fails early if they could not be installed together: if a resource makes
 * no valid CRD, or if two have the same name or resource.
 */
export async function loadReconcilers(files: readonly string[]): Promise<ReconcilerModule[]> {
  const modules = await Promise.all(files.map(loadReconciler));
  const claimed = new Map<string, string>();
  for (const { file, reconciler } of modules) {
    // These are called only for the errors that they throw.
    try {
      crdOf(resourceInstalledFor(reconciler));
      checkAwsEvents(outlineOf(reconciler));
    } catch (error) {
      throw new ConfigError(`${sourceNameOf(file)}: ${messageOf(error)}`);
    }
    // Any number of controllers may serve one kind, since they do not write its status.
    const resources = isController(reconciler) ? [] : [`reconcile ${resourceName(reconciler.resource)}`];
    for (const claim of [`are named "${reconciler.name}"`, ...resources]) {
      if (claimed.has(claim)) {
        throw new ConfigError(
          `The reconcilers in ${claimed.get(claim)} and ${file} both ${claim}. Rename or remove one.`,
        );
      }
      claimed.set(claim, file);
    }
  }
  return modules;
}

/** All that bundling needs to know of a reconciler. */
export interface BundleInput {
  file: string;
  reconciler: { name: string };
  /** For a debugger: keep the variables' names, and put the source map in the code. @default false */
  debuggable?: boolean;
}

/** Writes the bundle of each reconciler, and of the relay, the sweep and the redrive, to a folder of its name. */
export async function bundleFunctions(modules: readonly BundleInput[], directory: string): Promise<void> {
  await Promise.all([
    ...['relay', 'sweep', 'redrive'].map((name) => bundleShared(name, directory)),
    ...modules.map((module) => bundleReconciler(module, directory)),
  ]);
}

/** Bundles one of the functions in `functions/` that run no reconciler, such as the relay. */
export function bundleShared(name: string, directory: string): Promise<void> {
  const source = `${NAME_SOURCE_LINES} export { handler } ${fromClause(ownModule(`functions/${name}`))}`;
  return bundleOwnSource(source, join(directory, name), FOR_LAMBDA);
}

export function bundleReconciler({ file, reconciler, debuggable }: BundleInput, directory: string): Promise<void> {
  const source =
    `${NAME_SOURCE_LINES} import { handlerFor } ${fromClause(ownModule('functions/reconcile'))} ` +
    `import reconciler ${fromClause(file)} ` +
    `export const handler = handlerFor(reconciler, ${JSON.stringify(sourceNameOf(file))});`;
  const bundle = BUILT_IN_RECONCILERS.includes(file) ? bundleOwnSource : bundleSource;
  return bundle(source, join(directory, reconcilePart(reconciler)), { ...FOR_LAMBDA, ...(debuggable && FOR_DEBUGGER) });
}

/**
 * Bundles a module's source to `index.mjs`. Whatever is imported dynamically goes to separate files
 * beside it, which a cold start does not load.
 */
export async function bundleSource(
  contents: string,
  outdir: string,
  options: Omit<BuildOptions, 'plugins'> = {},
): Promise<void> {
  await compile({
    stdin: { contents, resolveDir: import.meta.dirname },
    entryNames: 'index',
    outdir,
    splitting: true,
    minify: true,
    // Stack traces should still name functions after minifying.
    keepNames: true,
    ...options,
    plugins: [
      userSources(false),
      LAZY_BUILT_INS,
      WITHOUT_KUBE_PLUGINS,
      WITHOUT_BROWSER_DETECTION,
      WITHOUT_UNUSED_MODULES,
    ],
  });
  if (options.sourcemap) await nameSourcesIn(outdir);
}

/** As `bundleSource`, for code that imports no file of the user's and so comes out the same each time. */
export function bundleOwnSource(
  contents: string,
  outdir: string,
  options: Omit<BuildOptions, 'plugins'>,
): Promise<void> {
  return buildOrReuse([contents, options], outdir, () => bundleSource(contents, outdir, options));
}

function fromClause(path: string): string {
  return `from ${JSON.stringify(path)};`;
}

let runningBuilds = 0;

async function compile(options: BuildOptions): Promise<void> {
  runningBuilds++;
  try {
    await build({ ...OPTIONS, ...options });
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    const lines = errors.map(({ location, text }) => (location ? `${location.file}:${location.line}: ${text}` : text));
    // This is how UTF-16 without a byte order mark looks when it is read as UTF-8.
    if (errors.some(({ location }) => location?.lineText.includes('\0'))) lines.push('Save the file as UTF-8.');
    throw new ConfigError(lines.join('\n'));
  } finally {
    // esbuild runs in a child process, which would otherwise stay idle for as long as ours runs,
    // and outlive it by a moment.
    if (--runningBuilds === 0) await stop();
  }
}

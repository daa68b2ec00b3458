// The child process in which `buildAssets` bundles the functions. It reads what to bundle as JSON
// from standard input.
import { json } from 'node:stream/consumers';
import { messageOf } from '../../lib/api/errors.ts';
import { type BundleInput, bundleFunctions, bundleShared } from '../../lib/deploy/bundle/bundle.ts';

const { path, optional, modules } = (await json(process.stdin)) as {
  path: string;
  /** The functions that only some deployments have. */
  optional: string[];
  modules: BundleInput[];
};
try {
  await Promise.all([bundleFunctions(modules, path), ...optional.map((name) => bundleShared(name, path))]);
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}

// The process that `buildAssets` waits for. It is told what to bundle on standard input.
import { json } from 'node:stream/consumers';
import { messageOf } from '../../lib/api/errors.ts';
import { type Bundled, bundleFunctions, bundleShared } from '../../lib/deploy/bundle/bundle.ts';
import { WEBHOOK } from '../../lib/deploy/topology.ts';

const { path, webhook, modules } = (await json(process.stdin)) as {
  path: string;
  webhook: boolean;
  modules: Bundled[];
};
try {
  await Promise.all([bundleFunctions(modules, path), webhook && bundleShared(WEBHOOK.name, path)]);
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}

// What a bundle leaves out. These tests also notice if the AWS SDK stops using the packages that we substitute.
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { afterAll, expect, it } from 'vitest';
import * as api from '../../lib/api/index.ts';
import { bundleReconciler, bundleSource } from '../../lib/deploy/bundle/bundle.ts';
import { ownModule } from '../../lib/deploy/own-module.ts';
import { run } from '../support/commands.ts';

const directory = mkdtempSync(join(tmpdir(), 'outrigger-bundle-'));
afterAll(() => rmSync(directory, { recursive: true }));

const codeIn = (folder) =>
  readdirSync(folder)
    .map((file) => readFileSync(join(folder, file), 'utf8'))
    .join('\n');

/** The code of `index.mjs`, and of the files that it imports statically. */
function codeAtStartIn(folder) {
  const read = (file) => readFileSync(join(folder, file), 'utf8');
  const loaded = new Set(['index.mjs']);
  for (const file of loaded) {
    for (const [, name] of read(file).matchAll(/(?:from|import)"\.\/([^"]+)"/g)) loaded.add(name);
  }
  return [...loaded].map(read).join('\n');
}

/** A string that only the package `bowser` has. */
const BROWSER_NAME = 'Vivaldi';

it("gives a reconciler's own AWS client the keys in the environment, and bundles no other provider", async () => {
  const file = join(directory, 'own-client.ts');
  writeFileSync(
    file,
    `import { SQSClient } from '@aws-sdk/client-sqs';
    console.log(JSON.stringify(await new SQSClient({ region: 'eu-west-1' }).config.credentials()));
    process.exit(0);
    export default {};`,
  );
  await bundleReconciler({ file, reconciler: { name: 'own' } }, directory);
  const bundle = join(directory, 'reconcile-own');

  const env = { AWS_ACCESS_KEY_ID: 'role', AWS_SECRET_ACCESS_KEY: 'secret', AWS_SESSION_TOKEN: 'session' };
  const { stdout, stderr } = await run(process.execPath, [join(bundle, 'index.mjs')], { env });
  expect(stderr).toBe('');
  expect(JSON.parse(stdout)).toMatchObject({ accessKeyId: 'role', secretAccessKey: 'secret', sessionToken: 'session' });
  const code = codeIn(bundle);
  expect(['fromSSO', 'fromInstanceMetadata', BROWSER_NAME].filter((text) => code.includes(text))).toEqual([]);
});

it("keeps the browser parser for code other than the SDK's that imports it", async () => {
  await bundleSource("export const load = () => import('bowser');", join(directory, 'parser'));
  expect(codeIn(join(directory, 'parser')).includes(BROWSER_NAME)).toBe(true);
});

it('explains in a bundle that a credential plugin cannot run there', async () => {
  const source = `export * from ${JSON.stringify(ownModule('lib/kube/auth/plugins'))};`;
  await bundleSource(source, join(directory, 'plugins'));
  const { PluginCredentials } = await import(join(directory, 'plugins/index.mjs'));
  expect(() => new PluginCredentials().of({})).toThrow('needs an exec plugin');
});

it("gives each way of importing one of Node's modules the real thing", async () => {
  const source = `
    import EventEmitter, { once } from 'events';
    import * as path from 'node:path';
    export { readFile } from 'node:fs/promises';
    export const found = { EventEmitter, once, path, required: require('os'), later: await import('node:util') };`;
  await bundleSource(source, join(directory, 'built-ins'));
  const { found, readFile } = await import(join(directory, 'built-ins/index.mjs'));
  const real = process.getBuiltinModule;
  expect(found.EventEmitter).toBe(real('events'));
  expect(found.once).toBe(real('events').once);
  expect({ ...found.path }).toEqual({ ...real('path'), default: real('path') });
  expect(found.required).toBe(real('os'));
  expect(found.later.inspect).toBe(real('util').inspect);
  expect(readFile).toBe(real('fs/promises').readFile);
});

it("reads only those exports of Node's modules that the code uses", async () => {
  const source = `
    import { request } from 'node:http';
    import { format } from 'node:util';
    import { gzipSync } from 'node:zlib';
    console.log(typeof request, typeof format, process.moduleLoadList.join());`;
  await bundleSource(source, join(directory, 'unread'));
  const { stdout } = await run(process.execPath, [join(directory, 'unread/index.mjs')]);
  expect(stdout).toMatch(/^function function .*NativeModule http\b/);
  expect(stdout).not.toMatch(/undici|parse_args|NativeModule zlib/);
});

it("loads the definitions of Kubernetes' templates only when doctor asks, and no unused schema at all", async () => {
  const file = join(directory, 'plain.ts');
  writeFileSync(
    file,
    `import { ConfigMap, defineController, ready } from 'outrigger-k8s';
    import { Work } from ${JSON.stringify(relative(directory, ownModule('lib/reconcilers/work/resource')))};
    export const unused = () => Work;
    export default defineController(ConfigMap, { name: 'plain', reconcile: () => ready() });`,
  );
  await bundleReconciler({ file, reconciler: { name: 'plain' } }, directory);
  const bundle = join(directory, 'reconcile-plain');
  const fieldOfPods = 'topologySpreadConstraints';
  expect(codeIn(bundle).includes(fieldOfPods)).toBe(true);
  expect(codeAtStartIn(bundle).includes(fieldOfPods)).toBe(false);
  expect(codeIn(bundle).includes('whenToTakeOver')).toBe(false);
});

it('keeps every export of the package for a bundle that uses them all', async () => {
  await bundleSource("export * from 'outrigger-k8s';", join(directory, 'api'));
  const bundled = await import(join(directory, 'api/index.mjs'));
  expect(Object.keys(bundled).sort()).toEqual(Object.keys(api).sort());
});

it("lets the SDK's handler call a plain HTTP endpoint without loading undici", async () => {
  await using server = createServer((_, response) => response.end('{}')).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const source = `
    import { ListQueuesCommand, SQSClient } from '@aws-sdk/client-sqs';
    const client = new SQSClient({
      region: 'eu-west-1',
      endpoint: 'http://127.0.0.1:${(server.address() as AddressInfo).port}',
      credentials: { accessKeyId: 'key', secretAccessKey: 'secret' },
    });
    const { $metadata } = await client.send(new ListQueuesCommand({}));
    console.log($metadata.httpStatusCode, process.moduleLoadList.join().includes('undici'));`;
  await bundleSource(source, join(directory, 'http'));
  const env = { AWS_EC2_METADATA_DISABLED: 'true' };
  expect((await run(process.execPath, [join(directory, 'http/index.mjs')], { env })).stdout).toBe('200 false\n');
});

// What a bundle leaves out. These tests also notice if the AWS SDK stops using the packages that we substitute.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it } from 'vitest';
import { bundleReconciler, bundleSource } from '../../lib/deploy/bundle/bundle.ts';
import { ownModule } from '../../lib/deploy/own-module.ts';
import { run } from '../support/commands.ts';

const directory = mkdtempSync(join(tmpdir(), 'outrigger-bundle-'));
afterAll(() => rmSync(directory, { recursive: true }));

const codeIn = (folder) =>
  readdirSync(folder)
    .map((file) => readFileSync(join(folder, file), 'utf8'))
    .join('\n');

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

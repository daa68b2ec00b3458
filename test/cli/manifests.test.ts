import { X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, it } from 'vitest';
import { Secret } from '../../lib/api/index.ts';
import { readCertificates } from '../../lib/cli/input/certificate-file.ts';
import { functionRoles } from '../../lib/deploy/manifests/roles.ts';
import { createLoopbackCertificate } from '../../lib/local/webhook/certificate.ts';
import work from '../../lib/reconcilers/work/reconciler.ts';
import { outrigger } from '../support/commands.ts';

const directory = mkdtempSync(join(tmpdir(), 'outrigger-test-'));
afterAll(() => rmSync(directory, { recursive: true }));

function file(name, contents) {
  writeFileSync(join(directory, name), contents);
  return join(directory, name);
}

const stage = (...clusters) => ({ account: '111111111111', region: 'eu-west-1', hub: 'hub', clusters });
const hub = { name: 'hub', eks: {} };
const stages = { dev: stage(hub), prod: { ...stage(hub, { name: 'edge', secret: { id: 'edge' } }), webhook: {} } };
const overrides = { work: { tracks: [Secret] } };
const config = file(
  'outrigger.config.ts',
  `export default ${JSON.stringify({ builtIns: ['work'], overrides, sweepEvery: 'off', stages })};`,
);
const manifests = (flags) => outrigger(['manifests', '--config', config, ...flags.split(' ')]);

it.concurrent.for([
  ['--cluster hub', 2, 'Choose one with --stage: dev, prod'],
  ['--cluster edge --stage dev', 2, 'no cluster "edge" in dev. Choose one of: hub'],
  ['--cluster edge --events admission --image a', 2, '--image is for the events forwarder and webhook'],
  ['--cluster edge --webhook-url http://127.0.0.1', 2, 'like https://'],
  ['--cluster hub --stage dev --events admission', 1, 'Add webhook: {}'],
  ['--cluster edge', 1, 'With --credential omit --webhook-url URL, all but the token is printed'],
])('prints nothing for manifests %s, and says what to do', async ([flags, code, advice], { expect }) => {
  expect(await manifests(flags)).toEqual({ code, stdout: '', stderr: expect.stringContaining(advice) });
});

it.concurrent('prints all but the token without AWS, the same each time', async ({ expect }) => {
  const print = () =>
    manifests('--cluster edge --credential omit --webhook-url https://127.0.0.1:1 --node-image mirror/node:24 --json');
  const [first, second] = await Promise.all([print(), print()]);
  expect(first).toMatchObject({ code: 0, stderr: expect.stringContaining('may read every Secret') });
  expect(first.stdout === second.stdout).toBe(true);
  const { items } = JSON.parse(first.stdout);
  expect(items.at(-1).spec.template.spec.containers).toMatchObject([{ image: 'mirror/node:24' }]);
  expect(items.filter(({ kind, data }) => kind === 'Secret' && data)).toEqual([]);
});

it.concurrent('warns of a mode that the config does not have, and of what admission misses', async ({ expect }) => {
  const { code, stderr } = await manifests('--cluster edge --events admission --credential omit');
  expect(code).toBe(0);
  expect(stderr).toContain("Set events: 'admission' there too");
  expect(stderr).toMatch(/next periodic check or sweep: .*secrets/);
  expect(stderr).toContain('Set sweepEvery');
});

it.concurrent('lets nobody be impersonated when the config lists no account', ({ expect }) => {
  const rolesFor = (impersonation) => JSON.stringify(functionRoles([work], { name: 'a', impersonation }, true));
  expect(rolesFor({})).toContain('impersonate');
  expect(rolesFor({ serviceAccounts: [] })).not.toContain('impersonate');
});

it.concurrent('reads certificates however they were saved, and never a key', async ({ expect }) => {
  const [{ cert, key }, other] = [await createLoopbackCertificate(), await createLoopbackCertificate()];
  const read = (contents) => readCertificates(file('ca.crt', contents));
  const windows = Buffer.from(`\ufeff${cert.replaceAll('\n', '\r\n')}`, 'utf16le');
  for (const contents of [windows, new X509Certificate(cert).raw, `subject=x\n${key}${cert.replace(/^/gm, '  ')}`])
    expect(read(contents)).toBe(cert);
  expect(read(`${cert}${other.cert}`)).toBe(`${cert}${other.cert}`);
  expect(() => read(key)).toThrow('holds no certificate');
  expect(() => read(`${cert}${other.cert.slice(0, 200)}`)).toThrow('Certificate 2');
});

it.concurrent("keeps a Dockerfile of the user's", async ({ expect }) => {
  const dockerfile = file('Dockerfile', 'FROM mine');
  expect(await outrigger(['image', directory])).toMatchObject({ code: 0, stdout: expect.stringContaining('kept') });
  expect(readFileSync(dockerfile, 'utf8')).toBe('FROM mine');
});

it.concurrent.for([
  ['of another cluster', Buffer.from(`\ufeffhub.${'a'.repeat(64)}\r\n`, 'utf16le'), 'holds the token of hub'],
  ['that holds the secret itself', 'a'.repeat(48), 'does not hold a token'],
])('does not start a forwarder with a token file %s', async ([title, contents, problem], { expect }) => {
  const reconcilers = [{ name: 'work', resource: work.resource, children: [] }];
  const settings = { version: 1, name: 'a', hub: 'hub', queueBaseUrl: 'http://127.0.0.1:1', reconcilers };
  const OUTRIGGER_SETTINGS = file(`${title}.json`, JSON.stringify({ ...settings, clusters: [{ name: 'edge' }] }));
  const flags = ['--cluster', 'edge', '--webhook-url', 'https://127.0.0.1:1', '--token-file', file(title, contents)];
  const { code, stderr } = await outrigger(['forward', ...flags], { env: { OUTRIGGER_SETTINGS } });
  expect([code, stderr]).toEqual([1, expect.stringContaining(problem)]);
  expect(stderr).not.toContain('aaaa');
});

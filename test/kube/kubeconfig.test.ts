import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, expect, it, vi } from 'vitest';
import { fromKubeconfig } from '../../lib/kube/auth/credentials.ts';

const home = mkdtempSync(join(tmpdir(), 'outrigger-kubeconfig-'));
afterAll(() => rmSync(home, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

const CLEAN = `current-context: dev
contexts:
- name: dev
  context: {cluster: c, user: u}
clusters:
- name: c
  cluster:
    server: https://127.0.0.1:6443/prefix
    certificate-authority: ca.pem
users:
- name: u
  user:
    token: hush
`;

function save(content, name = 'config') {
  writeFileSync(join(home, name), content);
  return join(home, name);
}
save('the CA', 'ca.pem');

async function read(choice) {
  const { server, options } = await fromKubeconfig(choice)();
  return [server.href, String(options.ca), options.headers.Authorization];
}
const EXPECTED = ['https://127.0.0.1:6443/prefix', 'the CA', 'Bearer hush'];

it.each([
  ['clean', CLEAN],
  ['with CRLF and a byte order mark', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['as UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['with document markers and comments', `# mine\n---\n${CLEAN}---\n`],
  ['with a repeated key', `current-context: other\n${CLEAN}`],
  ['with a token file', CLEAN.replace('token: hush', `tokenFile: ${save('hush\n', 'token')}`)],
  [
    'with an exec plugin',
    CLEAN.replace(
      'token: hush',
      `exec: {apiVersion: client.authentication.k8s.io/v1, command: echo, args: ['{"status":{"token":"hush"}}']}`,
    ),
  ],
])('reads a kubeconfig saved %s', async (_, content) => {
  expect(await read({ kubeconfig: save(content) })).toEqual(EXPECTED);
});

it('merges the files in KUBECONFIG as kubectl does: missing ones are skipped, and the first wins', async () => {
  vi.stubEnv(
    'KUBECONFIG',
    [join(home, 'missing'), save(CLEAN), save(CLEAN.replace('hush', 'other'), 'second')].join(':'),
  );
  expect(await read({})).toEqual(EXPECTED);
});

it.each([
  [CLEAN, 'prod', /no context "prod".*It has: dev/],
  ['', undefined, /no current context/],
  ['just words', undefined, /is not a kubeconfig/],
  [CLEAN.replace('https://', ''), undefined, /needs a server like https/],
  [CLEAN.replace('user: u', 'user: nobody'), undefined, /names the user "nobody"/],
  [CLEAN.replace('token: hush', 'token: hush: x'), undefined, /^(?!.*hush).*config, line 13: this is not valid YAML/],
])('says what is wrong with a kubeconfig, without quoting its token (%#)', async (content, context, message) => {
  await expect(read({ kubeconfig: save(content), context })).rejects.toThrow(message);
});

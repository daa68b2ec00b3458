// Kubeconfigs that kubectl connects with, against the real API server.
import { KeyObject } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { Namespace } from '../../lib/api/index.ts';
import { fromKubeconfig } from '../../lib/kube/auth/credentials.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { unique } from '../support/objects.ts';

const home = mkdtempSync(join(tmpdir(), 'outrigger-parity-'));
const SelfSubjectReview = {
  apiVersion: 'authentication.k8s.io/v1',
  kind: 'SelfSubjectReview',
  plural: 'selfsubjectreviews',
};
let address, token;
beforeAll(async () => {
  const { server, options } = await sharedCluster().credentials();
  address = { server: server.href, 'certificate-authority-data': options.ca.toString('base64') };
  token = options.headers.Authorization.replace('Bearer ', '');
  mkdirSync(join(home, 'bin'));
});
afterAll(() => rmSync(home, { recursive: true }));

function clusterWith(user, cluster = address) {
  const kubeconfig = join(home, unique('config'));
  const file = {
    'current-context': 'it',
    contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
    clusters: [{ name: 'it', cluster }],
    users: [{ name: 'it', user }],
  };
  writeFileSync(kubeconfig, JSON.stringify(file));
  return new Cluster('it', fromKubeconfig({ kubeconfig }));
}
const whoAmI = async (kube) => (await kube.create(SelfSubjectReview, { metadata: {} })).status.userInfo;

describe('an exec plugin', () => {
  /** A plugin beside the kubeconfig that prints these statuses in turn, and records what it was told. */
  function pluginPrinting(...statuses) {
    const name = unique('plugin');
    const log = join(home, `${name}.log`);
    const cases = statuses.map((status, index) => `${index + 1}) echo '${JSON.stringify({ status })}';;`).join(' ');
    const script = `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >>${log}\ncase $(wc -l <${log}) in ${cases} esac\n`;
    writeFileSync(join(home, 'bin', name), script, { mode: 0o755 });
    return {
      exec: { apiVersion: 'client.authentication.k8s.io/v1', command: `./bin/${name}`, args: null, env: null },
      runs: () =>
        readFileSync(log, 'utf8')
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line)),
    };
  }

  it('is found relative to the kubeconfig, and is told about the cluster if it asks', async () => {
    const { exec, runs } = pluginPrinting({ token });
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'it' } }];
    await whoAmI(clusterWith({ exec: { ...exec, provideClusterInfo: true } }, { ...address, extensions }).client());
    expect(runs()).toEqual([
      {
        apiVersion: exec.apiVersion,
        kind: 'ExecCredential',
        spec: { interactive: false, cluster: { ...address, config: { audience: 'it' } } },
      },
    ]);
  });

  it('runs again only when its token is refused or has expired, and once for all requests', async () => {
    const expirationTimestamp = new Date(Date.now() + 3600_000).toISOString();
    const { exec, runs } = pluginPrinting({ token: 'revoked' }, { token, expirationTimestamp }, { token });
    const kube = clusterWith({ exec }).client();
    onTestFinished(() => vi.useRealTimers());
    const counts = [];
    for (const minutes of [0, 30, 31, 600]) {
      vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + minutes * 60_000 });
      await Promise.all([whoAmI(kube), whoAmI(kube), whoAmI(kube)]);
      counts.push(runs().length);
    }
    expect(counts).toEqual([2, 2, 3, 3]);
  });

  it.each([
    [{ command: './missing', installHint: 'Get it from IT.' }, /cannot be run: .*ENOENT. Get it from IT\./],
    [{ command: 'false' }, /ended with exit code 1/],
    [{ command: 'echo', args: ['hush'] }, /^(?!.*hush).*printed no ExecCredential/],
    [{ command: 'true', interactiveMode: 'Always' }, /needs a terminal/],
  ])('says what is wrong with %j', async (exec, message) => {
    await expect(whoAmI(clusterWith({ exec }).client())).rejects.toThrow(message);
  });
});

it("impersonates all that the kubeconfig names, and lends none of it to an object's account", async () => {
  const groups = ['system:masters', 'équipe, nord'];
  const extra = { 'example.com/reason': ['a', 'b'] };
  const cluster = clusterWith({ token, as: 'someone', 'as-uid': '7', 'as-groups': groups, 'as-user-extra': extra });
  expect(await whoAmI(cluster.client())).toEqual({
    username: 'someone',
    uid: '7',
    groups: [...groups, 'system:authenticated'],
    extra,
  });
  const account = cluster.client({ as: { namespace: 'default', name: 'nobody' } });
  await expect(account.list(Namespace)).rejects.toMatchObject({ status: 403 });
});

it('trusts an intermediate authority without its root, and no other that the root has signed', async () => {
  await import('reflect-metadata');
  const x509 = await import('@peculiar/x509');
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const issue = async (name, issuer, extension = new x509.BasicConstraintsExtension(true)) => {
    const keys = await crypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
    const certificate = await x509.X509CertificateGenerator.create({
      subject: `CN=${name}`,
      issuer: `CN=${issuer?.name ?? name}`,
      notBefore: new Date(Date.now() - 60_000),
      publicKey: keys.publicKey,
      signingKey: (issuer?.keys ?? keys).privateKey,
      signingAlgorithm: algorithm,
      extensions: [extension],
    });
    return { name, keys, cert: certificate.toString('pem') };
  };
  const root = await issue('root');
  const [ours, sibling] = [await issue('ours', root), await issue('sibling', root)];
  const leaf = await issue(
    'server',
    ours,
    new x509.SubjectAlternativeNameExtension([{ type: 'ip', value: '127.0.0.1' }]),
  );
  const key = KeyObject.from(leaf.keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  const server = createServer({ cert: leaf.cert, key }, (_, response) => response.end('{"major":"1"}'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const versionTrusting = ({ cert }) =>
    clusterWith(
      { token: 'any' },
      { server: `https://127.0.0.1:${server.address().port}`, 'certificate-authority-data': btoa(cert) },
    ).connection.json({ path: '/version' });
  expect(await versionTrusting(ours)).toEqual({ major: '1' });
  await expect(versionTrusting(sibling)).rejects.toThrow(/unable to get local issuer/);
});

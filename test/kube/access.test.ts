import { createHash, createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { json, text } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { stringify } from 'yaml';
import { Namespace, ServiceAccount } from '../../lib/api/index.ts';
import { objectPath } from '../../lib/kube/client/paths.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { fromAccess } from '../../lib/runtime/clusters.ts';
import { assumedRoleXml } from '../support/aws/sts.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { toleratingHangUps } from '../support/listener.ts';
import { grant, unique } from '../support/objects.ts';

let real, aws;
const secrets = new Map();
const reads = [];
/** What EKS and STS were asked, as `KEY SERVICE`, and which of them is refusing. */
const calls = [];
const refusing = new Set();
const DEFAULT = { name: 'default' };

beforeAll(async () => {
  real = sharedCluster();
  aws = createServer(
    toleratingHangUps(async (request, response) => {
      const [, key, region, service] = /Credential=([^/]+)\/\d+\/([^/]+)\/([^/]+)/.exec(request.headers.authorization);
      calls.push(`${key} ${service} ${region}`);
      if (refusing.has(service)) return response.writeHead(403).end();
      if (service === 'sts') {
        const role = new URLSearchParams(await text(request)).get('RoleArn').split('/').pop();
        return response.end(assumedRoleXml(role));
      }
      if (request.url === '/clusters/prod') {
        const cluster = { endpoint: 'https://127.0.0.1:7443', certificateAuthority: { data: btoa('the CA') } };
        return response.end(JSON.stringify({ cluster }));
      }
      const { SecretId } = await json(request);
      reads.push(SecretId);
      if (secrets.has(SecretId)) return response.end(JSON.stringify({ SecretString: secrets.get(SecretId) }));
      return response.writeHead(400).end(JSON.stringify({ __type: 'ResourceNotFoundException' }));
    }),
  );
  await once(aws.listen(0, '127.0.0.1'), 'listening');
  vi.stubEnv('AWS_ENDPOINT_URL', `http://127.0.0.1:${aws.address().port}`);
  vi.stubEnv('AWS_REGION', 'us-east-1');
});
afterAll(() => aws?.close().closeAllConnections());
afterEach(() => {
  vi.useRealTimers();
  refusing.clear();
  calls.length = 0;
});

describe('an EKS token', () => {
  const eks = { name: 'prod', region: 'eu-west-1', endpoint: 'https://127.0.0.1:6443', certificateAuthority: 'Q0E=' };
  const urlOf = ({ options }) => {
    const [, encoded] = /^Bearer k8s-aws-v1\.([\w-]+)$/.exec(options.headers.Authorization);
    return new URL(Buffer.from(encoded, 'base64url').toString());
  };

  it('is a presigned GetCallerIdentity whose signature an independent computation confirms', async () => {
    vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'secret/key');
    vi.stubEnv('AWS_SESSION_TOKEN', 'a+b/c=');
    vi.useFakeTimers({ toFake: ['Date'], now: new Date('2030-01-02T03:04:05Z') });
    const url = urlOf(await fromAccess({ eks })());

    const scope = '20300102/eu-west-1/sts/aws4_request';
    const query = {
      Action: 'GetCallerIdentity',
      Version: '2011-06-15',
      'X-Amz-Algorithm': 'AWS4-HMAC-SHA256',
      'X-Amz-Credential': `test/${scope}`,
      'X-Amz-Date': '20300102T030405Z',
      'X-Amz-Expires': '60',
      'X-Amz-Security-Token': 'a+b/c=',
      'X-Amz-SignedHeaders': 'host;x-k8s-aws-id',
    };
    const sha = (text) => createHash('sha256').update(text).digest('hex');
    const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
    const canonical = [
      'GET',
      '/',
      Object.entries(query)
        .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
        .join('&'),
      'host:sts.eu-west-1.amazonaws.com\nx-k8s-aws-id:prod\n',
      'host;x-k8s-aws-id',
      sha(''),
    ].join('\n');
    const key = scope.split('/').reduce(hmac, 'AWS4secret/key');
    const signature = hmac(key, `AWS4-HMAC-SHA256\n20300102T030405Z\n${scope}\n${sha(canonical)}`).toString('hex');

    expect(`${url.origin}${url.pathname}`).toBe('https://sts.eu-west-1.amazonaws.com/');
    expect(Object.fromEntries(url.searchParams)).toEqual({ ...query, 'X-Amz-Signature': signature });
  });

  it.each([
    ['cn-north-1', 'sts.cn-north-1.amazonaws.com.cn'],
    ['eusc-de-east-1', 'sts.eusc-de-east-1.amazonaws.eu'],
  ])('is renewed well before its 15 minutes are over, and in %s names %s', async (region, host) => {
    const credentials = await fromAccess({ eks: { ...eks, region } })();
    expect([credentials.lifeMs, urlOf(credentials).host]).toEqual([600_000, host]);
  });

  const far = { name: 'prod', region: 'eu-west-1', describeRoleArn: 'arn:aws:iam::222222222222:role/describer' };

  it("is the function's own for a cluster in another account, which a role there describes", async () => {
    const credentials = await fromAccess({ eks: far })();
    expect(calls).toEqual(['test sts us-east-1', 'describer eks eu-west-1']);
    expect(credentials.server.href).toBe('https://127.0.0.1:7443/');
    expect(urlOf(credentials).searchParams.get('X-Amz-Credential')).toMatch(/^test\//);
  });

  it.each(['sts', 'eks'])(
    'goes to the last good endpoint while %s fails, and says so if there is none',
    async (service) => {
      const source = fromAccess({ eks: far });
      await source();
      refusing.add(service);
      expect((await source()).server.href).toBe('https://127.0.0.1:7443/');
      await expect(fromAccess({ eks: far })()).rejects.toMatchObject({ service, answered: true });
    },
  );

  it('is sent to the endpoint that EKS reports, if the config has none', async () => {
    const { server, options } = await fromAccess({ eks: { name: 'prod', region: 'eu-west-1' } })();
    expect([server.href, String(options.ca)]).toEqual(['https://127.0.0.1:7443/', 'the CA']);
  });
});

describe('a kubeconfig in Secrets Manager', () => {
  const kubeconfig = async (user, more = {}) => {
    const { server, options } = await real.credentials();
    const cluster = { server: server.href, 'certificate-authority-data': options.ca.toString('base64'), ...more };
    return stringify({
      'current-context': 'it',
      contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
      clusters: [{ name: 'it', cluster }],
      users: [{ name: 'it', user }],
    });
  };
  const newAccount = async () => {
    const account = { namespace: 'default', name: unique('edge') };
    await real.kube.create(ServiceAccount, { metadata: account });
    await grant(real.kube, account);
    const path = objectPath(ServiceAccount, account, 'token');
    const { status } = await real.cluster.connection.json({ method: 'POST', path, body: { spec: {} } });
    return { account, token: status.token };
  };
  const clientOf = (id) => new Cluster('edge', fromAccess({ secret: { id } })).client();
  const whoAmI = async (kube) => {
    const kind = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview', plural: 'selfsubjectreviews' };
    return (await kube.create(kind, { metadata: {} })).status.userInfo.username.split(':').pop();
  };

  it('is read once, and again when a rotation has revoked the old token, with no request failing', {
    tags: ['slow'],
  }, async () => {
    const [old, fresh] = [await newAccount(), await newAccount()];
    secrets.set('rotated', `\ufeff${(await kubeconfig({ token: old.token })).replaceAll('\n', '\r\n')}`);
    const kube = clientOf('rotated');
    expect([await whoAmI(kube), await whoAmI(kube)]).toEqual([old.account.name, old.account.name]);
    expect(reads.filter((id) => id === 'rotated')).toHaveLength(1);

    secrets.set('rotated', await kubeconfig({ token: fresh.token }));
    await real.kube.delete(ServiceAccount, old.account);
    const failures = [];
    await expect.poll(() => whoAmI(kube).catch((error) => failures.push(error))).toBe(fresh.account.name);
    expect(failures).toEqual([]);
  });

  it('is read again within ten minutes though the old token still works', async () => {
    const [old, fresh] = [await newAccount(), await newAccount()];
    secrets.set('overlap', await kubeconfig({ token: old.token }));
    const kube = clientOf('overlap');
    expect(await whoAmI(kube)).toBe(old.account.name);
    secrets.set('overlap', await kubeconfig({ token: fresh.token }));
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 600_001 });
    expect(await whoAmI(kube)).toBe(fresh.account.name);
  });

  it('may name an HTTP proxy', async () => {
    const tunnels = [];
    const proxy = createServer().on('connect', (request, socket) => {
      const upstream = connect(Number(request.url.split(':')[1]), '127.0.0.1', () => {
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        socket.pipe(upstream).pipe(socket);
      });
      tunnels.push(
        socket.on('error', () => {}),
        upstream.on('error', () => {}),
      );
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => [proxy.close(), ...tunnels.map((socket) => socket.destroy())]);
    const { token, account } = await newAccount();
    secrets.set('proxied', await kubeconfig({ token }, { 'proxy-url': `http://127.0.0.1:${proxy.address().port}` }));
    expect([await whoAmI(clientOf('proxied')), tunnels.length]).toEqual([account.name, 2]);
  });

  it.each([
    [{ tokenFile: '/etc/hostname' }, /names a file in tokenFile.*--flatten/],
    [{ exec: { command: 'true' } }, /needs an exec plugin.*Give it a token/],
    [undefined, /the secret refused does not exist/],
  ])('is refused with advice if a function cannot use it (%j)', async (user, message) => {
    if (user) secrets.set('refused', await kubeconfig(user));
    else secrets.delete('refused');
    await expect(clientOf('refused').get(Namespace, DEFAULT)).rejects.toThrow(message);
  });
});

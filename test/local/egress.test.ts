// Every address here leads to this test's own server. That includes 0.0.0.0, which reaches this
// machine but does not look like loopback. So a connection that bypassed the guard would be
// counted, and would do no harm.

import { once } from 'node:events';
import { mkdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { ConfigMap, CustomResourceDefinition, Service } from '../../lib/api/index.ts';
import { EgressGuard, loopbackTarget } from '../../lib/local/cluster/egress.ts';
import { APIService } from '../../lib/local/cluster/stand-ins/aggregated-apis.ts';
import { until } from '../../lib/local/until.ts';
import { createLoopbackCertificate } from '../../lib/local/webhook/certificate.ts';
import { startCluster } from '../support/cluster/cluster.ts';
import { toleratingHangUps } from '../support/listener.ts';
import { conditionOf, newNamespace } from '../support/objects.ts';

it.each([
  ['127.0.0.1:443', ['127.0.0.1']],
  ['127.8.9.10:443', ['127.8.9.10']],
  ['[::1]:443', ['::1']],
  ['localhost:443', ['127.0.0.1', '::1']],
  ['Hook.Localhost.:443', ['127.0.0.1', '::1']],
  ['10.96.0.7:443', undefined],
  ['[fd00::7]:443', undefined],
  ['hook.shop.svc:443', undefined],
  ['127.0.0.1.example.com:443', undefined],
  ['localhost.example.com:443', undefined],
  ['notlocalhost:443', undefined],
  ['127.0.0.1:70000', undefined],
  ['127.0.0.1', undefined],
])('resolves %s to the loopback hosts %j', (address, hosts) => {
  expect(loopbackTarget(address)?.hosts).toEqual(hosts);
});

describe('an embedded API server', async () => {
  const certificate = await createLoopbackCertificate();
  const caBundle = Buffer.from(certificate.cert).toString('base64');
  const server = createServer(
    certificate,
    toleratingHangUps(async (request, response) => {
      const { uid } = JSON.parse(Buffer.concat(await request.toArray()).toString()).request;
      const verdict = { uid, allowed: false, status: { message: 'the hook was called' } };
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: verdict }));
    }),
  );
  let hub: Awaited<ReturnType<typeof startCluster>>;
  let port: number;
  let connections = 0;
  const outside = () => ({ namespace: 'default', name: 'outside', port });
  const log = () => readFileSync(join(hub.directory, 'hub-egress.log'), 'utf8');

  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    port = server.address().port;
    server.on('connection', () => connections++);
    hub = await startCluster({ apiServerFlags: ['--service-cluster-ip-range=127.0.1.0/24'] });
    const spec = { type: 'ExternalName', externalName: '0.0.0.0' };
    await until('the namespace', () =>
      hub.kube.create(Service, { metadata: { namespace: 'default', name: 'outside' }, spec }),
    );
  });

  beforeEach(() => {
    connections = 0;
  });

  afterAll(async () => {
    await hub.stop();
    server.close();
  });

  /** Registers a webhook for a new namespace, and resolves to why a write there then fails. */
  async function refusalBy(clientConfig) {
    const namespace = await newNamespace(hub.kube);
    const kind = await hub.kube.discover('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration');
    const webhook = {
      name: 'hook.example.com',
      clientConfig: { ...clientConfig, caBundle },
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] }],
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
    };
    await hub.kube.create(kind, { metadata: { name: namespace }, webhooks: [webhook] });
    const write = () => hub.kube.create(ConfigMap, { metadata: { namespace, name: 'a' } }, { dryRun: true });
    return until('the webhook', () =>
      write().then(
        () => '',
        ({ message }) => message,
      ),
    );
  }

  it("connects to a Service's cluster IP through the guard", async () => {
    const metadata = { namespace: 'default', name: 'inside' };
    const { spec } = await hub.kube.create(Service, { metadata, spec: { ports: [{ port }] } });
    expect(await refusalBy({ service: { ...metadata, port } })).toContain('connection refused');
    expect(log()).toContain(`passed ${spec.clusterIP}:${port}`);
  });

  it('cannot call a webhook that is not on loopback, and says what to do', async () => {
    for (const clientConfig of [{ service: outside() }, { url: `https://0.0.0.0:${port}` }])
      expect(await refusalBy(clientConfig)).toMatch(/hook.example.com.*No container runs.*failurePolicy: Ignore/);
    expect(log()).toContain(`refused 0.0.0.0:${port}`);
    expect(connections).toBe(0);
  });

  it('cannot probe an APIService that is not on loopback', async () => {
    const spec = {
      group: 'a.example.com',
      version: 'v1',
      groupPriorityMinimum: 1,
      versionPriority: 1,
      service: outside(),
    };
    const { metadata } = await hub.kube.create(APIService, { metadata: { name: 'v1.a.example.com' }, spec });
    await expect
      .poll(async () => conditionOf(await hub.kube.get(APIService, metadata), 'Available')?.message)
      .toContain('No container runs');
    await hub.kube.delete(APIService, metadata);
    expect(connections).toBe(0);
  });

  it('cannot call a conversion webhook that is not on loopback', async () => {
    const version = (name) => ({
      name,
      served: true,
      storage: name === 'v1',
      schema: { openAPIV3Schema: { type: 'object' } },
    });
    const webhook = { conversionReviewVersions: ['v1'], clientConfig: { service: outside(), caBundle } };
    await hub.kube.create(CustomResourceDefinition, {
      metadata: { name: 'things.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Cluster',
        names: { kind: 'Thing', plural: 'things' },
        versions: ['v1', 'v2'].map(version),
        conversion: { strategy: 'Webhook', webhook },
      },
    });
    const kind = await until('the kind', () => hub.kube.discover('example.com/v2', 'Thing'));
    await expect(hub.kube.create(kind, { metadata: { name: 'a' } })).rejects.toThrow('No container runs');
    expect(connections).toBe(0);
  });

  it('reaches a webhook at a loopback url', async () => {
    expect(await refusalBy({ url: `https://127.0.0.1:${port}` })).toContain('the hook was called');
  });

  it("is guarded in a folder whose path is too long for a socket's", async () => {
    const directory = join(hub.directory, 'x'.repeat(120));
    mkdirSync(directory);
    using guard = new EgressGuard(join(directory, 'log'));
    const { egressSelections } = JSON.parse(readFileSync(await guard.listen(directory), 'utf8'));
    const socket = connect(egressSelections[0].connection.transport.uds.udsName.replace(/^@/, '\0'));
    socket.write(`CONNECT 0.0.0.0:${port} HTTP/1.1\r\nHost: guard\r\n\r\n`);
    expect(Buffer.concat(await socket.toArray()).toString()).toMatch(/^HTTP\/1.1 403 No container runs/);
  });
});

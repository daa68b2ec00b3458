import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { ConfigMap } from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import { createLoopbackCertificate } from '../../../lib/local/webhook/certificate.ts';
import { toleratingHangUps } from '../listener.ts';
import { unique } from '../objects.ts';

const PROBE = 'admission-probe';

/**
 * An admission webhook for every write in one namespace, until the test ends. `review` is given the request, and may
 * return `{ patch }`, `{ deny }` or `{ warnings }`.
 */
export async function admit(kube, namespace, review) {
  const tls = await createLoopbackCertificate();
  const server = createServer(
    tls,
    toleratingHangUps(async (incoming, response) => {
      const { request } = await json(incoming);
      const probed = { patch: [{ op: 'add', path: '/data', value: { seen: 'yes' } }] };
      const { patch, deny, warnings } = (request.name === PROBE ? probed : await review(request)) || {};
      const answer = {
        uid: request.uid,
        allowed: !deny,
        warnings,
        ...(deny && { status: { message: deny } }),
        ...(patch && { patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) }),
      };
      response.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: answer }));
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const kind = await kube.discover('admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration');
  const rule = (apiGroups, resources) => ({
    apiGroups,
    resources,
    apiVersions: ['*'],
    operations: ['CREATE', 'UPDATE'],
  });
  const { metadata } = await kube.create(kind, {
    metadata: { name: unique('test') },
    webhooks: [
      {
        name: 'test.example.com',
        clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(tls.cert) },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        rules: [rule([''], ['configmaps']), rule(['apps'], ['deployments']), rule(['batch'], ['jobs'])],
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        timeoutSeconds: 30,
      },
    ],
  });
  onTestFinished(async () => {
    await kube.delete(kind, metadata);
    server.close().closeAllConnections();
  });
  const probe = { metadata: { namespace, name: PROBE } };
  await until('the webhook', async () => (await kube.create(ConfigMap, probe, { dryRun: true })).data);
}

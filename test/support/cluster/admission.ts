import { once } from 'node:events';
import { createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { unique } from '../objects.ts';

const kindOf = (kind, plural) => ({ apiVersion: 'admissionregistration.k8s.io/v1', kind, plural, namespaced: false });
const rulesFor = (resources) => [{ apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources }];
const only = (namespace) => ({ matchLabels: { 'kubernetes.io/metadata.name': namespace } });

/** A webhook for one namespace that never answers. It takes a moment to come into force. */
export async function addSilentWebhook(kube, namespace, resources, fields) {
  const sockets = [];
  const server = createServer((socket) => sockets.push(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const webhook = {
    name: 'silent.example.com',
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    clientConfig: { url: `https://127.0.0.1:${server.address().port}/` },
    namespaceSelector: only(namespace),
    rules: rulesFor(resources),
    ...fields,
  };
  await kube.create(kindOf('ValidatingWebhookConfiguration', 'validatingwebhookconfigurations'), {
    metadata: { name: unique('silent') },
    webhooks: [webhook],
  });
}

/** A policy for one namespace that warns of, or denies, what fails `validation`. It takes a moment to come into force. */
export async function addPolicy(kube, namespace, resources, action, validation) {
  const metadata = { name: unique('policy') };
  await kube.create(kindOf('ValidatingAdmissionPolicy', 'validatingadmissionpolicies'), {
    metadata,
    spec: {
      matchConstraints: { namespaceSelector: only(namespace), resourceRules: rulesFor(resources) },
      validations: [validation],
    },
  });
  await kube.create(kindOf('ValidatingAdmissionPolicyBinding', 'validatingadmissionpolicybindings'), {
    metadata,
    spec: { policyName: metadata.name, validationActions: [action] },
  });
}

import { expect, it } from 'vitest';
import { healthOf } from '../../lib/apply/health.ts';
import { readManifest } from '../../lib/apply/manifest.ts';
import { inStages } from '../../lib/apply/order.ts';
import { manifestConditionsOf } from '../../lib/apply/report.ts';

const done = { observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2 };
const overdue = [{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }];

it.each([
  [{}, done, 'Ready'],
  [{ replicas: 0 }, { observedGeneration: 2 }, 'Ready'],
  [{}, undefined, 'Progressing'],
  [{}, { ...done, observedGeneration: 1, conditions: overdue }, 'Progressing'],
  [{}, { ...done, updatedReplicas: 1 }, 'Progressing'],
  [{}, { ...done, replicas: 3 }, 'Progressing'],
  [{}, { ...done, availableReplicas: 1 }, 'Progressing'],
  [{}, { ...done, conditions: overdue }, 'Failed'],
  [{ paused: true }, done, 'Suspended'],
])('finds a Deployment with %j and %j to be %s', (spec, status, health) => {
  const object = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { generation: 2 },
    spec: { replicas: 2, ...spec },
    status,
  };
  expect(healthOf(object).health).toBe(health);
});

it('orders kinds by what depends on what, and is not fooled by a custom kind of the same name', () => {
  const stages = [
    [
      'Namespace/',
      'CustomResourceDefinition/apiextensions.k8s.io',
      'ServiceAccount/',
      'RoleBinding/rbac.authorization.k8s.io',
    ],
    [
      'ConfigMap/',
      'Deployment/apps',
      'Namespace/example.com',
      'ValidatingWebhookConfiguration/admissionregistration.k8s.io',
    ],
  ];
  expect(
    inStages(stages.flat().toReversed(), (text) => ({ kind: text.split('/')[0], group: text.split('/')[1] })),
  ).toEqual(stages);
});

it.each([
  [{ kind: 'ConfigMap', metadata: { name: 'a' } }, 'spec.manifests[4].apiVersion: is missing'],
  [{ apiVersion: 'v1', kind: 'ConfigMap' }, 'spec.manifests[4].metadata: is missing'],
  [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { generateName: 'a' } },
    'spec.manifests[4].metadata.name: is missing',
  ],
  [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: '..' } }, 'is not a valid name'],
  [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', namespace: 'a; b' } }, 'is not a valid namespace'],
  [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', labels: { version: 2 } } },
    'labels.version: must be a string; quote it',
  ],
])('names what is wrong with a manifest (%#)', (raw, message) => {
  expect(readManifest(raw, 4).error.message).toContain(message);
});

it('keeps the status of the most manifests, all failing at length, under 1 MB', () => {
  const results = Array.from({ length: 1000 }, (_, index) => ({
    identifier: { group: 'apps', version: 'v1', kind: 'Deployment', namespace: 'team', name: `app-${index}` },
    error: new Error('x'.repeat(5000)),
  }));
  expect(JSON.stringify(manifestConditionsOf(results, undefined, 1)).length).toBeLessThan(1e6);
});

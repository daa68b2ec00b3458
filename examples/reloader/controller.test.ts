import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ConfigMap, Deployment } from 'outrigger-k8s';
import { startTest } from 'outrigger-k8s/testing';
import controller from './controller.ts';

const labels = { app: 'web' };
const spec = {
  replicas: 0,
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'nginx' }] } },
};

test('rolls a Deployment when its ConfigMap changes, and only then', async () => {
  await using kit = await startTest(controller);
  await kit.apply(ConfigMap, { name: 'settings', data: { colour: 'red' } });
  await kit.apply(Deployment, { name: 'web', annotations: { 'example.com/reload': 'settings' }, spec });
  const bystander = await kit.apply(Deployment, { name: 'bystander', spec });
  const before = (await kit.ready('web')).spec?.template;

  await kit.apply(ConfigMap, { name: 'unrelated', data: { colour: 'blue' } });
  assert.deepEqual((await kit.ready('web')).spec?.template, before);

  await kit.apply(ConfigMap, { name: 'settings', data: { colour: 'blue' } });
  assert.notDeepEqual((await kit.ready('web')).spec?.template, before);
  assert.deepEqual((await kit.get('bystander'))?.spec, bystander.spec);
});

test('waits for a ConfigMap that is missing, and goes on as soon as it is there', async () => {
  await using kit = await startTest(controller);
  await kit.apply(Deployment, { name: 'web', annotations: { 'example.com/reload': 'settings' }, spec });
  assert.equal((await kit.reconcile('web')).outcome, 'waiting');

  await kit.apply(ConfigMap, { name: 'settings' });
  assert.ok((await kit.ready('web')).spec?.template.metadata?.annotations?.['example.com/loaded']);
});

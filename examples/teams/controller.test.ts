import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Namespace, ResourceQuota, RoleBinding } from 'outrigger-k8s';
import { startTest } from 'outrigger-k8s/testing';
import controller from './controller.ts';

test("follows a Namespace's label, and takes everything back when the label goes", async () => {
  await using kit = await startTest(controller);
  const name = kit.namespace;
  await kit.apply(Namespace, { name, labels: { team: 'red' } });
  await kit.ready(name);
  await kit.delete(ResourceQuota, 'team');
  await kit.apply(Namespace, { name, labels: { team: 'blue' } });
  await kit.ready(name);
  assert.deepEqual((await kit.get(ResourceQuota, 'team'))?.spec?.hard, { pods: '50' });
  assert.equal((await kit.get(RoleBinding, 'team'))?.subjects?.[0]?.name, 'team-blue');

  await kit.apply(Namespace, { name });
  await kit.settle();
  assert.deepEqual([await kit.get(ResourceQuota, 'team'), await kit.get(RoleBinding, 'team')], [undefined, undefined]);
});

test('leaves a quota that somebody else made, and says why it fails', async () => {
  await using kit = await startTest(controller);
  const name = kit.namespace;
  await kit.apply(ResourceQuota, { name: 'team', spec: { hard: { pods: '5' } } });
  await kit.apply(Namespace, { name, labels: { team: 'red' } });
  await kit.settle();
  assert.match((await kit.failure(name))?.message ?? '', /exists and does not belong to Namespace/);

  await kit.delete(ResourceQuota, 'team');
  await kit.advance('1s');
  assert.equal(await kit.failure(name), undefined);
});

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Deployment } from 'outrigger-k8s';
import { startTest } from 'outrigger-k8s/testing';
import push from './push.json' with { type: 'json' };
import { startRegistry } from './registry.ts';

const registry = await startRegistry();
after(() => registry[Symbol.dispose]());
Object.assign(process.env, {
  AWS_ENDPOINT_URL_ECR: registry.url,
  AWS_REGION: 'eu-west-1',
  AWS_ACCESS_KEY_ID: 'test',
  AWS_SECRET_ACCESS_KEY: 'test',
  AWS_EC2_METADATA_DISABLED: 'true',
});
// The controller makes its ECR client when it is loaded, so that must wait for the variables.
const { default: controller } = await import('./controller.ts');

const HOST = '111111111111.dkr.ecr.eu-west-1.amazonaws.com';
const labels = { app: 'shop' };
const containers = [
  { name: 'shop', image: `${HOST}/shop:stable` },
  { name: 'proxy', image: 'envoy:1' },
];
const spec = {
  replicas: 0,
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: { containers } },
};

test('follows a push of its own tag, and no other event', async () => {
  await using kit = await startTest(controller);
  const images = async () => (await kit.get('shop'))?.spec?.template.spec?.containers.map(({ image }) => image);
  const first = registry.push('shop:stable');
  await kit.apply(Deployment, { name: 'shop', annotations: { 'example.com/follow': 'shop:stable' }, spec });
  await kit.ready('shop');
  assert.deepEqual(await images(), [`${HOST}/shop@${first}`, 'envoy:1']);

  const second = registry.push('shop:stable');
  assert.equal(await kit.emit({ ...push, detail: { ...push.detail, result: 'FAILURE' } }), false);
  assert.equal(await kit.emit({ ...push, detail: { ...push.detail, 'image-tag': 'canary' } }), true);
  assert.deepEqual(await images(), [`${HOST}/shop@${first}`, 'envoy:1']);

  await kit.emit(push);
  assert.deepEqual(await images(), [`${HOST}/shop@${second}`, 'envoy:1']);
});

test('fails on a tag that does not exist, until it is pushed', async () => {
  await using kit = await startTest(controller);
  await kit.apply(Deployment, { name: 'shop', annotations: { 'example.com/follow': 'shop:next' }, spec });
  await kit.settle();
  assert.match((await kit.failure('shop'))?.message ?? '', /There is no image shop:next/);

  registry.push('shop:next');
  await kit.emit({ ...push, detail: { ...push.detail, 'image-tag': 'next' } });
  assert.equal(await kit.failure('shop'), undefined);
});

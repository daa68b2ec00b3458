// `outrigger wait` on a kind of the user's own, whose status the tests write.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import * as z from 'zod';
import { defineResource } from '../../lib/api/index.ts';
import { until } from '../../lib/local/until.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { answer, startProxy } from '../support/cluster/proxy.ts';
import { outrigger, startOutrigger } from '../support/commands.ts';
import { newNamespace, unique } from '../support/objects.ts';
import { newFolder } from '../support/project.ts';

const { kube, kubeconfig, credentials } = sharedCluster();
const group = `${unique('wait')}.example.com`;
const Site = defineResource({ apiVersion: `${group}/v1`, kind: 'Site', spec: z.object({}) });
beforeAll(() => installCrd(kube, Site));

async function buildingSite() {
  const ref = { namespace: unique('team'), name: 'blog' };
  await newNamespace(kube, ref.namespace);
  await kube.create(Site, { metadata: ref, spec: {} });
  const report = (status, reason, message) => {
    const lastTransitionTime = '2026-01-01T00:00:00Z';
    const conditions = [{ type: 'Ready', status, reason, message, observedGeneration: 1, lastTransitionTime }];
    return kube.patch(Site, ref, { status: { conditions } }, 'status');
  };
  await report('False', 'Building', 'It is being built.');
  return { ref, report, args: ['wait', `site.${group}/blog`, '-n', ref.namespace] };
}

it('gives up at --timeout, with what the object last said', async () => {
  const { args } = await buildingSite();
  expect(await outrigger([...args, '--timeout', '1s', '--kubeconfig', kubeconfig])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is not ready after 1 s. It is being built.'),
  });
});

it('fails when the object is deleted meanwhile', async () => {
  const { ref, args } = await buildingSite();
  const command = startOutrigger([...args, '--kubeconfig', kubeconfig]);
  await until('progress', () => command.output.includes('Building'));
  await kube.delete(Site, ref);
  expect(await command.exited).toBe(1);
  await until('the cause', () => command.output.includes('has been deleted'));
});

it('outlasts an outage of the hub', async () => {
  const { report, args } = await buildingSite();
  using proxy = await startProxy(credentials);
  const file = join(newFolder(), 'kubeconfig');
  const cluster = { server: `http://127.0.0.1:${proxy.server.address().port}`, 'insecure-skip-tls-verify': true };
  const contexts = [{ name: 'hub', context: { cluster: 'hub' } }];
  writeFileSync(file, JSON.stringify({ 'current-context': 'hub', contexts, clusters: [{ name: 'hub', cluster }] }));
  const command = startOutrigger([...args, '--kubeconfig', file]);
  await until('progress', () => command.output.includes('Building'));

  proxy.intercept = (_, response) => answer(response, 503);
  proxy.server.closeAllConnections();
  await until('a failed read', () => command.output.includes('trying again'));
  await report('True', 'Built', 'It is online.');
  proxy.intercept = undefined;
  expect(await command.exited).toBe(0);
  await until('the verdict', () => command.output.includes('is ready. It is online.'));
});

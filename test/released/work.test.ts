// An upgrade must change no workload. These tests start from a Work and its objects as the first
// release left them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { ConfigMap, Deployment, Job } from '../../lib/api/index.ts';
import { fromJson } from '../../lib/api/values/json.ts';
import { until } from '../../lib/local/until.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { installCrd, startCluster } from '../support/cluster/cluster.ts';
import { admit } from '../support/cluster/reviewer.ts';
import { app, configMap, newNamespace } from '../support/objects.ts';
import { driftsOf, startWork, stateOf } from '../support/reconcilers/work-rig.ts';

const objects = fromJson(readFileSync(join(import.meta.dirname, '74a5ba8/objects.json'), 'utf8'));
const released = objects.pop();
const Chat = { apiVersion: 'released.example.com/v1', kind: 'Chat', plural: 'chats', namespaced: true };
const ENV = '/spec/template/spec/containers/0/env';

const envOf = async (w) =>
  (await w.get(Deployment, 'web')).spec.template.spec.containers[0].env.map(({ name }) => name);

/**
 * Starts a cluster that holds the released objects, with their field managers and the Work's
 * status.
 */
async function restore() {
  const c = await startCluster();
  onTestFinished(() => c.stop());
  const kube = c.cluster.client({ exactIntegers: true });
  await Promise.all([installCrd(kube, Work), newNamespace(kube, 'released')]);
  for (const { metadata, status: _, ...body } of objects) {
    const { name, namespace, labels, annotations, managedFields } = metadata;
    const kind = await until(body.kind, () => kube.discover(body.apiVersion, body.kind));
    await until(name, () => kube.create(kind, { ...body, metadata: { name, namespace, labels, annotations } }));
    await kube.patch(kind, metadata, [{ op: 'add', path: '/metadata/managedFields', value: managedFields }]);
  }
  const w = await startWork(c, released.spec.manifests, released.spec, { namespace: 'released' });
  await kube.patch(Work, released.metadata, { status: released.status }, 'status');
  const contents = async () => ({
    chat: (await kube.get(Chat, w.ref('chat'))).spec,
    text: (await w.get(ConfigMap, 'text')).data,
    env: await envOf(w),
    job: await w.get(Job, 'migrate'),
  });
  return { ...w, kube, contents };
}

it('only reports differences that the first release ignored, until each manifest changes', async () => {
  const w = await restore();
  await w.tamper(Deployment, 'web', [{ op: 'move', from: `${ENV}/1`, path: `${ENV}/0` }]);
  const before = {
    chat: { id: 1234567890123456800n, topic: 'a' },
    text: { line: 'one two' },
    env: ['ADDRESS', 'HOST'],
    job: undefined,
  };
  const versions = async () => (await w.kube.list(ConfigMap, w.ref())).map(({ metadata }) => metadata.resourceVersion);
  const untouched = await versions();
  await until('the Work', async () => stateOf(await w.pass()) === 'True/Reconciled');
  const work = await w.fresh();
  expect([await w.contents(), await versions()]).toEqual([before, untouched]);
  expect(driftsOf(work).map(({ path }) => path)).toEqual(['/data/line', ENV, '/spec/id']);
  // The first release applied Argo CD's hooks like any object. They are neither run nor pruned now.
  expect([work.status.hooks, await w.get(ConfigMap, 'hook')]).toMatchObject([{ finished: true, phases: {} }, {}]);

  // Drift that the first release corrected is still corrected, and the other differences stay.
  await w.tamper(Chat, 'chat', { spec: { topic: 'edited' } });
  await w.tamper(Deployment, 'web', { spec: { replicas: 1 } });
  await w.pass();
  expect([await w.contents(), (await w.get(Deployment, 'web')).spec.replicas]).toEqual([before, 0]);

  const labelled = (manifest) => ({ ...manifest, metadata: { ...manifest.metadata, labels: { changed: 'yes' } } });
  const isNoHook = ({ metadata }) => !metadata.annotations?.['argocd.argoproj.io/hook'];
  const changed = await w.edit({ manifests: released.spec.manifests.filter(isNoHook).map(labelled) });
  expect([stateOf(changed, 'Applied'), driftsOf(changed), await w.contents()]).toEqual([
    'True/Applied',
    [],
    {
      chat: { id: 1234567890123456789n, topic: 'a' },
      text: { line: 'one\u0085two' },
      env: ['HOST', 'ADDRESS'],
      job: undefined,
    },
  ]);
});

it('leaves pending the changes that the first release could not apply, until their manifests change again', async () => {
  const w = await restore();
  await admit(
    w.kube,
    'released',
    ({ operation, name }) => operation === 'UPDATE' && name === 'text' && { deny: 'data is immutable' },
  );
  const manifestsOf = (value) => [
    configMap('text', { line: value }, { annotations: { 'outrigger.dev/recreate': 'true' } }),
    app({ env: ['first', value].map((each) => ({ name: 'TWICE', value: each })) }),
  ];
  const { metadata } = await w.kube.patch(Work, w.ref('app'), { spec: { manifests: manifestsOf('pending') } });
  const manifestConditions = Object.entries({ text: 'AdmissionDenied', web: 'InvalidManifest' }).map(
    ([name, reason]) => {
      const entry = released.status.manifestConditions.find(({ identifier }) => identifier.name === name);
      return {
        ...entry,
        conditions: [{ ...entry.conditions[0], status: 'False', reason, observedGeneration: metadata.generation }],
      };
    },
  );
  await w.kube.patch(Work, metadata, { status: { manifestConditions } }, 'status');

  await w.pass();
  const work = await w.edit({ timeout: '5m' });
  expect([stateOf(work), work.status.totals.failed]).toEqual(['False/PendingChange', 2]);
  expect(await w.contents()).toMatchObject({ text: { line: 'one two' }, env: ['HOST', 'ADDRESS'] });
  await w.edit({ manifests: manifestsOf('changed') });
  expect([(await w.get(ConfigMap, 'text')).data, await envOf(w)]).toEqual([{ line: 'changed' }, ['TWICE', 'TWICE']]);
});

// The API requests that real Works make, as their reconciles count them.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap, Role, RoleBinding } from '../../../lib/api/index.ts';
import { bundleReconciler } from '../../../lib/deploy/bundle/bundle.ts';
import { ownModule } from '../../../lib/deploy/own-module.ts';
import { until } from '../../../lib/local/until.ts';
import { requestFor } from '../../../lib/queue/message.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { configMap, deployment, service } from '../../support/objects.ts';
import { invokeAlone } from '../invoke.ts';
import { appOf, isReady, newTenant } from './tenant.ts';

/** A rollout leaves timers that poll its health, up to this far ahead. */
const POLLS_END_MS = 31_000;

const times = (count, make) => Array.from({ length: count }, (_, index) => make(`o${index}`)).flat();

/** `count` objects of five kinds. The Deployments have no pods, and the Services no address. */
const fiveKinds = (count) =>
  times(count / 5, (name) => [
    configMap(name, { k: 'ours' }),
    { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData: { k: 'ours' } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } },
    service(name, { clusterIP: 'None' }),
    deployment(name, { replicas: 0 }),
  ]);

/** Each measure is `{ requests, ms }`. A forwarder must be running. */
export async function measureRequests(rig, count) {
  const { kube, stack } = rig;
  const install = await measureInstall(rig, count);
  const change = await measureChange(rig, count / 100);

  const tenant = await newTenant(rig);
  const { namespace } = tenant;
  await tenant.spentOn((from) => tenant.create('big', fiveKinds(count)).then(() => tenant.readyCount(1, from)));
  await sleep(POLLS_END_MS);
  const check = await tenant.spentOn(() => tenant.check('big'));
  const annotations = await tenant.spentOn(async () => {
    for (let edit = 0; edit < 10; edit++) {
      await kube.patch(ConfigMap, { namespace, name: 'o1' }, { metadata: { annotations: { note: `${edit}` } } });
      // Each edit is to have a reconcile of its own.
      await tenant.quiet(1200);
    }
  });
  const drifted = { namespace, name: 'o2' };
  const drift = await tenant.spentOn(async () => {
    await kube.patch(ConfigMap, drifted, { data: { k: 'edited' } });
    while ((await kube.get(ConfigMap, drifted)).data.k !== 'ours') await sleep(5);
  });

  const file = ownModule('lib/reconcilers/work/reconciler');
  await bundleReconciler({ file, reconciler: { name: 'work' } }, stack.logs);
  const code = join(stack.logs, 'reconcile-work/index.mjs');
  const { megabytes } = await invokeAlone(code, stack.env, requestFor(tenant.keyOf('big'), 'check'));

  await forbidLists(rig, namespace);
  const checkWithoutLists = await tenant.spentOn(() => tenant.check('big'));
  if (!isReady(await kube.get(Work, tenant.keyOf('big')))) throw new Error('The Work is not ready.');
  return { install, change, check, checkWithoutLists, annotations, drift, megabytes };
}

/** The polls that the rollout has left behind are counted too. */
async function measureInstall(rig, count) {
  const tenant = await newTenant(rig);
  return tenant.spentOn(async (from) => {
    await tenant.create('many', times(count, deployment));
    await tenant.readyCount(1, from);
  }, POLLS_END_MS);
}

/** A new image for one Deployment, in a Work of `apps` times three objects. It is the mean of five. */
async function measureChange(rig, apps) {
  const tenant = await newTenant(rig);
  const manifestsAt = (version) => times(apps, (name) => appOf(name, name === 'o0' ? version : 1));
  await tenant.spentOn((from) => tenant.create('app', manifestsAt(1)).then(() => tenant.readyCount(1, from)));
  await sleep(POLLS_END_MS);
  const mean = { requests: 0, ms: 0 };
  for (let version = 2; version < 7; version++) {
    const { requests, ms } = await tenant.spentOn((from) =>
      tenant.edit('app', manifestsAt(version)).then(() => tenant.readyCount(1, from)),
    );
    mean.requests += requests / 5;
    mean.ms += ms / 5;
  }
  return mean;
}

async function forbidLists({ kube, cluster }, namespace) {
  const metadata = { namespace, name: 'no-lists' };
  const verbs = ['get', 'create', 'patch', 'delete'];
  await kube.create(Role, { metadata, rules: [{ apiGroups: ['*'], resources: ['*'], verbs }] });
  const [binding] = await kube.list(RoleBinding, { namespace });
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: metadata.name };
  await kube.create(RoleBinding, { metadata, roleRef, subjects: binding.subjects });
  await kube.delete(RoleBinding, binding.metadata);
  const account = cluster.client({ as: { namespace, name: 'default' } });
  await until('the right to go', () =>
    account.list(ConfigMap, { namespace }).then(
      () => false,
      () => true,
    ),
  );
}

// The commands of a rollout, on two real API servers. The demo runs a soak, an alarm and a rollback.
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, it } from 'vitest';
import { ClusterRole, ConfigMap, Deployment, Job, RoleBinding } from '../../lib/api/index.ts';
import { tenantRoles } from '../../lib/deploy/manifests/roles.ts';
import { until } from '../../lib/local/until.ts';
import { Bundle } from '../../lib/reconcilers/bundle/resource.ts';
import { ResourceBinding } from '../../lib/reconcilers/resource-binding/resource.ts';
import { Revision } from '../../lib/reconcilers/resource-binding/revisions/resource.ts';
import { Approval } from '../../lib/reconcilers/resource-binding/stages/approval.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { hasCondition } from '../faults/crashes/scenario.ts';
import { startOutrigger } from '../support/commands.ts';
import { conditionOf, configMap, grant, newNamespace, unique } from '../support/objects.ts';
import { whenObject } from '../support/reconcilers/operations.ts';
import { startTestStack } from '../support/stack.ts';

const CLUSTERS = ['hub', 'edge'];
const STAGES = [
  { name: 'canary', clusters: ['hub'] },
  { name: 'prod', approval: 'Manual' },
];

let t, edge;
beforeAll(async () => {
  t = await startTestStack({
    clusters: CLUSTERS,
    builtIns: ['work', 'resource-binding', 'bundle'],
    settings: { maxAttempts: 3, redriveEvery: 'off', sweepEvery: 'off' },
  });
  edge = t.stack.members[1].cluster.client();
  for (const role of tenantRoles(t.stack.modules.map(({ reconciler }) => reconciler)))
    await t.kube.apply(ClusterRole, role);
});
afterAll(() => t?.stop());

async function team() {
  const namespace = unique('team');
  for (const kube of [t.kube, edge]) {
    await newNamespace(kube, namespace);
    await grant(kube, { namespace, name: 'default' }, namespace);
  }
  const run = (program, words, input?) => t.command(program, [...words.split(' '), '-n', namespace], input);
  const bindingOf = (version, spec = {}) =>
    JSON.stringify({
      ...{ apiVersion: ResourceBinding.apiVersion, kind: ResourceBinding.kind, metadata: { name: 'app' } },
      spec: { clusters: CLUSTERS, template: { manifests: [configMap('app', { version })] }, ...spec },
    });
  return {
    namespace,
    app: { namespace, name: 'app' },
    bindingOf,
    outrigger: (words, input?) => run('outrigger', words, input),
    async apply(input) {
      const { code, stderr } = await run('kubectl', 'apply --server-side -f -', input);
      if (code !== 0) throw new Error(stderr);
    },
  };
}

const untilReady = (metadata) =>
  whenObject(t.kube, ResourceBinding, { metadata }, (live) => hasCondition(live, 'Ready'));

describe.concurrent('a rollout', () => {
  it('is planned, waited for, approved and rolled back from CI, and can then be applied again', async ({ expect }) => {
    const { app, outrigger, apply, bindingOf } = await team();
    const versionOnEdge = async () => (await edge.get(ConfigMap, app)).data.version;
    await apply(bindingOf('1'));
    await untilReady(app);
    const next = bindingOf('2\u001b[2J', { rollout: { stages: STAGES } });
    const [same, changed] = await Promise.all([
      outrigger('plan -f -', bindingOf('1')),
      outrigger('plan -f - --json', next),
    ]);
    expect(same).toMatchObject({ code: 0, stdout: 'hub, edge: no changes.\n' });
    expect([changed.code, JSON.parse(changed.stdout)]).toMatchObject([
      1,
      [{ clusters: CLUSTERS, objects: [{ action: 'change', name: 'app', differences: [{ path: '/data/version' }] }] }],
    ]);

    await apply(next);
    expect(await outrigger('wait resourcebinding/app --until-approval')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('awaits approval'),
    });
    expect(await outrigger('approve app --stage prod --revision 1')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('nothing was approved'),
    });
    expect(await versionOnEdge()).toBe('1');
    await outrigger('approve resourcebinding/app --stage prod --revision 2');
    expect((await outrigger('wait resourcebindings/app --until-approval')).stdout).toContain('is ready');

    expect((await outrigger('plan -f -', bindingOf('1'))).stdout).toContain('-2\uFFFD[2J\n      +1');
    expect((await outrigger('rollback app')).stdout).toContain('revision 1 again');
    await untilReady(app);
    expect(await versionOnEdge()).toBe('1');
    expect((await outrigger('history app')).stdout).toMatch(
      /\n2 .*RolledOut .*prod approved by admin\n3 .* 2 clusters +restores 1\n/,
    );

    await apply(bindingOf('3', { template: { manifests: [configMap('app', { 'no spaces': '' })] } }));
    expect(await outrigger('wait resourcebinding/app')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/has failed \(RolloutHalted\).*no spaces/s),
    });
    await expect
      .poll(async () => (await t.kube.list(Work, app)).map(({ metadata }) => metadata.name))
      .toEqual(['app.edge', 'app.hub']);
  });

  it('may be approved by an approver alone, who may not edit it', async ({ expect }) => {
    const { namespace } = await team();
    const Review = {
      apiVersion: 'authorization.k8s.io/v1',
      kind: 'SubjectAccessReview',
      plural: 'subjectaccessreviews',
    };
    const may = async (user, verb, { plural: resource }) => {
      const spec = { user, resourceAttributes: { namespace, verb, resource, group: 'outrigger.dev' } };
      return (await t.kube.create(Review, { metadata: {}, spec })).status.allowed;
    };
    for (const name of ['edit', 'approve']) {
      const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: `outrigger-${name}` };
      await t.kube.create(RoleBinding, { metadata: { namespace, name }, roleRef, subjects: [{ kind: 'User', name }] });
      await until('the role', () => may(name, 'list', Revision));
    }
    const writable = async (user) => {
      const kinds = [ResourceBinding, Work, Revision, Approval];
      const answers = await Promise.all(
        kinds.map((kind) => Promise.all(['create', 'patch', 'delete'].map((verb) => may(user, verb, kind)))),
      );
      return kinds.filter((_, index) => answers[index].includes(true)).map(({ kind }) => kind);
    };
    expect([await writable('edit'), await writable('approve')]).toEqual([['ResourceBinding', 'Work'], ['Approval']]);
  });

  it('runs no hook, prunes nothing and restarts nothing when the hub is restored from a backup', async ({ expect }) => {
    const { app, namespace, outrigger, apply } = await team();
    const bind = async (image) =>
      (await outrigger(`bind app --chart examples/chart --clusters edge --set image=${image}`)).stdout;
    const first = await bind('shop:1');
    expect((await outrigger('plan -f -', first)).stdout).toMatch(/create +Deployment .*hook +Job/s);
    for (const output of [first, await bind('shop:2')]) {
      await apply(output);
      await untilReady(app);
    }
    await t.kube.patch(ResourceBinding, app, {
      spec: { rollout: { stages: [{ name: 'prod', approval: 'Manual', soak: '1h' }] } },
    });
    await untilReady(app);
    const onEdge = async () =>
      (await Promise.all([Deployment, ConfigMap, Job].map((kind) => edge.list(kind, { namespace }))))
        .flat()
        .map(({ kind, metadata }) => `${kind} ${metadata.name} ${metadata.uid} ${metadata.generation}`);
    const hooksOf = async () => (await t.kube.list(Work, app))[0].metadata.annotations['outrigger.dev/hooks'];
    const [before, hooks] = [await onEdge(), await hooksOf()];

    // The hub is lost, so no finalizer runs. The functions are paused until all is back, as the guide says.
    const kinds = [ResourceBinding, Work, Revision, Bundle];
    const backup = (await Promise.all(kinds.map((kind) => t.kube.list(kind, { namespace })))).flat();
    const kindOf = (object) => kinds.find(({ kind }) => kind === object.kind);
    const paused = { 'outrigger.dev/paused': 'true' };
    for (const object of backup) {
      const patch = (metadata) => t.kube.patch(kindOf(object), object.metadata, { metadata });
      await patch({ annotations: paused });
      if (object.status) await whenObject(t.kube, kindOf(object), object, (live) => conditionOf(live, 'Paused'));
      await patch({ finalizers: null, ownerReferences: null });
    }
    for (const object of backup) await t.kube.delete(kindOf(object), object.metadata);
    for (const {
      status,
      metadata: { name, labels, annotations },
      ...object
    } of backup)
      await t.kube.create(kindOf(object), {
        ...object,
        metadata: { namespace, name, labels, annotations: { ...annotations, ...paused } },
      });
    for (const object of backup)
      await t.kube.patch(kindOf(object), object.metadata, {
        metadata: { annotations: { 'outrigger.dev/paused': null } },
      });

    const restored = await untilReady(app);
    expect(restored.metadata.uid).not.toBe(backup[0].metadata.uid);
    expect(restored.status).toMatchObject({ revision: 2, clusters: [{ revision: 2, ready: true }] });
    expect([await onEdge(), await hooksOf(), JSON.parse(hooks).run]).toEqual([before, hooks, 2]);
    expect(await t.kube.list(Revision, app)).toHaveLength(2);
    // The Bundle of the first revision is still needed for a rollback.
    for (const bundle of await t.kube.list(Bundle, app))
      await whenObject(t.kube, Bundle, bundle, (live) => conditionOf(live, 'Ready')?.reason === 'InUse');
  });
});

it('reports a cluster that gives no answer, and leaves no Work behind, even when it is interrupted', async ({
  expect,
}) => {
  const { app, namespace, outrigger, bindingOf } = await team();
  const work = t.stack.functions.get('reconcile-work');
  await t.command('outrigger', ['pause', '--cluster', 'edge']);
  await work.endInstances();
  const file = join(dirname(t.stack.bin), 'binding.json');
  writeFileSync(file, bindingOf('1'));
  const { code, stdout } = await outrigger(`plan -f ${file} --timeout 8s`);
  expect([code, stdout]).toEqual([
    2,
    expect.stringMatching(/^hub: 1 to create.*\n\nedge: could not be asked\. No answer/s),
  ]);
  await expect.poll(() => t.kube.list(Work, app)).toEqual([]);

  const command = startOutrigger(['plan', '-f', file, '-n', namespace], t.stack.env);
  await until('the question', async () => (await t.kube.list(Work, app)).some(({ spec }) => spec.cluster === 'edge'));
  command.child.kill('SIGINT');
  expect(await command.exited).toBe(2);
  await expect.poll(() => t.kube.list(Work, app)).toEqual([]);
});

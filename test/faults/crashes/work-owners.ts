// Scenarios for the two reconcilers that act through Works. The real Work reconciler runs beside
// each.
import { ConfigMap, Deployment } from '../../../lib/api/index.ts';
import componentReconciler from '../../../lib/reconcilers/component/reconciler.ts';
import { Component } from '../../../lib/reconcilers/component/resource.ts';
import bindingReconciler from '../../../lib/reconcilers/resource-binding/reconciler.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { listRevisions } from '../../../lib/reconcilers/resource-binding/revisions/history.ts';
import { Revision } from '../../../lib/reconcilers/resource-binding/revisions/resource.ts';
import { Approval, BINDING_ANNOTATION } from '../../../lib/reconcilers/resource-binding/stages/approval.ts';
import workReconciler from '../../../lib/reconcilers/work/reconciler.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { configMap, deployment } from '../../support/objects.ts';
import { authorizeDefaultAccount, deleteAll, hasCondition, noneOf } from './scenario.ts';

/**
 * Makes a stage of each `[name, spec, holds]`, and a last one that deletes the owner. The first
 * stage creates the owner, and the others patch its spec. Each ends when the owner is ready and
 * `holds(objects)` is true.
 */
function scenarioOf(kind, changes) {
  const stages = changes.map(([name, spec, holds], index) => ({
    name,
    async act(user) {
      if (index > 0) return user.kube.patch(kind, user.at('app'), { spec });
      await authorizeDefaultAccount(user);
      return user.kube.create(kind, { metadata: user.at('app'), spec });
    },
    done: (objects) => hasCondition(objects[`${kind.kind}/app`], 'Ready') && holds(objects),
  }));
  const done = (objects) => noneOf(kind)(objects) && noneOf(Work)(objects);
  return { stages: [...stages, { name: 'delete', act: deleteAll(kind), done }], abandon: deleteAll(kind) };
}

const template = (version) => ({ manifests: [configMap(`on-\${cluster.name}`, { version })] });
const versions = (expected) => (objects) =>
  String(['hub', 'edge-1', 'edge-2'].map((name) => objects[`ConfigMap/on-${name}`]?.data.version ?? '-')) === expected;

export const binding = {
  name: 'ResourceBinding: rolled out, changed, moved, deleted',
  reconcilers: [bindingReconciler, workReconciler],
  kinds: [ConfigMap, Revision],
  ...scenarioOf(ResourceBinding, [
    ['create', { clusters: ['edge-1', 'edge-2'], substitute: true, template: template('1') }, versions('-,1,1')],
    ['change', { template: template('2') }, versions('-,2,2')],
    ['move', { clusters: ['hub', 'edge-2'] }, versions('2,-,2')],
  ]),
};

const rollout = {
  onFailure: 'Rollback',
  stages: [
    { name: 'canary', clusters: ['edge-1'], soak: '3s' },
    { name: 'prod', approval: 'Manual' },
  ],
};
const edit = (spec) => (user) => user.kube.patch(ResourceBinding, user.at('app'), { spec });
const reaches = (type, expected, clusters) => (objects) =>
  hasCondition(objects['ResourceBinding/app'], type, expected) && versions(clusters)(objects);

async function approve({ kube, at }) {
  const { number: revision, hash: content } = (await listRevisions(kube, at('app'))).at(-1);
  const bindingUID = (await kube.get(ResourceBinding, at('app'))).metadata.uid;
  const metadata = { ...at('prod'), annotations: { [BINDING_ANNOTATION]: 'app' } };
  await kube.create(Approval, { metadata, spec: { binding: 'app', bindingUID, stage: 'prod', revision, content } });
}

const deleteStaged = (user) => deleteAll(Approval)(user).then(() => deleteAll(ResourceBinding)(user));
const invalid = configMap('invalid', { 'no spaces': '' });

export const staged = {
  name: 'ResourceBinding in stages: soaked, approved, rolled back',
  reconcilers: [bindingReconciler, workReconciler],
  kinds: [ConfigMap, Revision, Approval],
  stages: [
    binding.stages[0],
    {
      name: 'soak',
      act: edit({ template: template('2'), rollout }),
      done: reaches('Reconciling', { reason: 'AwaitingApproval' }, '-,2,1'),
    },
    { name: 'approve', act: approve, done: reaches('Ready', {}, '-,2,2') },
    {
      name: 'fail',
      act: edit({ template: { manifests: [...template('3').manifests, invalid] } }),
      done: reaches('Stalled', { reason: 'RolledBack' }, '-,2,2'),
    },
    {
      name: 'delete',
      act: deleteStaged,
      done: (objects) => [ResourceBinding, Work, Revision].every((kind) => noneOf(kind)(objects)),
    },
  ],
  abandon: deleteStaged,
};

const release = (version) => ({ version, manifests: [deployment('add-on', { replicas: Number(version) })] });
const runs = (version) => (objects) =>
  objects['Component/app'].status.version === version && objects['Deployment/add-on'].spec.replicas === Number(version);

export const component = {
  name: 'Component: installed, upgraded, unmanaged, removed',
  reconcilers: [componentReconciler, workReconciler],
  kinds: [Deployment],
  ...scenarioOf(Component, [
    // The Component must not turn Degraded while the clock skips to a redelivery.
    ['install', { ...release('1'), degradedAfter: '1h' }, runs('1')],
    ['upgrade', release('2'), runs('2')],
    ['unmanage', { managementState: 'Unmanaged' }, (objects) => objects['Work/app-component'].spec.suspend],
    ['remove', { managementState: 'Removed' }, (objects) => noneOf(Work)(objects) && noneOf(Deployment)(objects)],
    ['install again', { managementState: 'Managed' }, runs('2')],
  ]),
  /** Deleting an unmanaged Component leaves its add-on, as it should. */
  mayKeep: (crashAfter) => crashAfter.startsWith('unmanage'),
};

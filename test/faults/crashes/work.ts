import { ConfigMap, Deployment, Job, Secret } from '../../../lib/api/index.ts';
import reconciler from '../../../lib/reconcilers/work/reconciler.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { configMap, deployment } from '../../support/objects.ts';
import { helmHook, job } from '../../support/reconcilers/bundles.ts';
import { authorizeDefaultAccount, deleteAll, hasCondition, noneOf } from './scenario.ts';

const isReady = (objects) => hasCondition(objects['Work/app'], 'Ready');

const migration = {
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name: 'migrate' },
  spec: {
    ttlSecondsAfterFinished: 3600,
    template: { spec: { restartPolicy: 'Never', containers: [{ name: 'migrate', image: 'app:1' }] } },
  },
};

const manifestsOf = (version) => [
  configMap('settings', { version }),
  configMap(`only-in-${version}`),
  configMap('adopted', { version }),
  configMap('kept', {}, { annotations: { 'outrigger.dev/deletion-policy': 'Keep' } }),
  { ...configMap('fixed', { version }, { annotations: { 'outrigger.dev/recreate': 'true' } }), immutable: true },
  deployment('web', { replicas: Number(version) }),
  migration,
];

const shared = { reconcilers: [reconciler], abandon: deleteAll(Work) };

export const workload = {
  ...shared,
  name: 'Work: applied, changed, corrected, deleted',
  alwaysAbandonAt: 'create: work creates configmaps/settings #1',
  kinds: [ConfigMap, Secret, Deployment, Job],
  stages: [
    {
      name: 'create',
      async act(user) {
        const { kube, at } = user;
        await authorizeDefaultAccount(user);
        await kube.create(Secret, { metadata: at('source'), stringData: { key: 'value' } });
        await user.kubectl.create(ConfigMap, { metadata: at('adopted'), data: { version: '0', stale: 'yes' } });
        const spec = {
          manifests: manifestsOf('1'),
          secretsFrom: [{ name: 'source', targetName: 'copy' }],
          applyStrategy: { whenToTakeOver: 'Always' },
        };
        await kube.create(Work, { metadata: at('app'), spec });
      },
      done: (objects) => isReady(objects) && objects['Job/migrate'].spec.ttlSecondsAfterFinished,
    },
    {
      name: 'change',
      act: ({ kube, at }) => kube.patch(Work, at('app'), { spec: { manifests: manifestsOf('2') } }),
      done: (objects) => isReady(objects) && !objects['ConfigMap/only-in-1'],
    },
    {
      name: 'drift',
      async act({ kubectl, at }) {
        await kubectl.patch(ConfigMap, at('settings'), { data: { version: 'mine' } });
        await kubectl.delete(ConfigMap, at('only-in-2'));
        // This deletes the finished Job, as its TTL would. The Work must not run it again.
        await kubectl.delete(Job, at('migrate'));
      },
      done: (objects) =>
        isReady(objects) && objects['ConfigMap/settings'].data.version === '2' && objects['ConfigMap/only-in-2'],
    },
    { name: 'delete', act: deleteAll(Work), done: noneOf(Work) },
  ],
};

export const refused = {
  ...shared,
  name: 'Work: refused, dead-lettered, redriven',
  kinds: [ConfigMap],
  stages: [
    {
      name: 'create',
      act: ({ kube, at }) => kube.create(Work, { metadata: at('app'), spec: { manifests: [configMap('settings')] } }),
      done: (objects) => hasCondition(objects['Work/app'], 'Stalled', { reason: 'DeadLettered' }),
    },
    { name: 'redrive', act: (user) => authorizeDefaultAccount(user).then(user.redrive), done: isReady },
    { name: 'delete', act: deleteAll(Work), done: noneOf(Work) },
  ],
};

/** The hooks are objects whose creations the test counts, so a repeated or a skipped hook fails it. */
const hookedManifests = (version) => [
  configMap('settings', { version }),
  helmHook(configMap('script'), 'pre-install,pre-upgrade,post-upgrade', 'hook-succeeded', '-1'),
  helmHook(migration, 'pre-install,pre-upgrade', 'hook-succeeded'),
  helmHook(job('notify'), 'post-upgrade', 'hook-succeeded'),
  helmHook(job('drain'), 'pre-delete', 'hook-succeeded'),
];

export const hooked = {
  ...shared,
  name: 'Work: hooks of an install, an upgrade and a deletion',
  kinds: [ConfigMap, Job],
  stages: [
    {
      name: 'install',
      async act(user) {
        await authorizeDefaultAccount(user);
        await user.kube.create(Work, { metadata: user.at('app'), spec: { manifests: hookedManifests('1') } });
      },
      done: isReady,
    },
    {
      name: 'upgrade',
      act: ({ kube, at }) => kube.patch(Work, at('app'), { spec: { manifests: hookedManifests('2') } }),
      done: isReady,
    },
    { name: 'delete', act: deleteAll(Work), done: noneOf(Work) },
  ],
};

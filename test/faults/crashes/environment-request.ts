import { expect } from 'vitest';
import { Job, Pod } from '../../../lib/api/index.ts';
import reconciler from '../../../lib/reconcilers/environment-request/reconciler.ts';
import { EnvironmentRequest } from '../../../lib/reconcilers/environment-request/resource.ts';
import { authorizeDefaultAccount, deleteAll, hasCondition, noneOf } from './scenario.ts';

const provider = (name, ...args) => ({ name, image: 'provider:1', args, release: { args: ['give-back'] } });

const create = (providers) => async (user) => {
  await authorizeDefaultAccount(user);
  await user.kube.create(EnvironmentRequest, { metadata: user.at('env'), spec: { providers, timeout: '1h' } });
};

const isKept = ({ metadata }) => metadata.finalizers?.includes('outrigger.dev/result');
const podsOf = (job, objects) =>
  objects.filter(({ kind, metadata }) => kind === 'Pod' && metadata.labels['job-name'] === job.metadata.name);

const isSettled = {
  Job(job, objects) {
    const pods = podsOf(job, objects);
    // A Job that is being deleted stays for as long as its pod is kept.
    if (job.metadata.deletionTimestamp) return pods.some((pod) => isKept(pod) && pod.metadata.deletionTimestamp);
    if (job.status.conditions?.some(({ type }) => ['Complete', 'Failed'].includes(type))) return true;
    const isStuck = /after=never|:missing/.test(JSON.stringify(job.spec));
    return (
      isStuck &&
      pods[0]?.status.containerStatuses &&
      job.status.active === 1 &&
      job.status.ready === +(pods[0].status.phase === 'Running')
    );
  },
  // A pod that is kept after its Job has gone never settles, which fails the run.
  Pod: (pod, objects) =>
    objects.some((job) => job.kind === 'Job' && podsOf(job, [pod]).length > 0) &&
    (!pod.metadata.deletionTimestamp || isKept(pod)),
};

const shared = {
  reconcilers: [reconciler],
  kinds: [Job, Pod],
  isSettled,
  abandon: deleteAll(EnvironmentRequest),
  /** However early the request is abandoned, each provider that could start has a release Job. */
  check(tally) {
    const jobs = Object.keys(tally).filter((object) => object.startsWith('jobs/') && !object.includes('stuck'));
    const { releases = [], providers = [] } = Object.groupBy(jobs, (job) =>
      /release/.test(job) ? 'releases' : 'providers',
    );
    expect(releases.map((job) => job.replace('-release', '')).sort()).toEqual(providers.sort());
  },
};

export const provided = {
  ...shared,
  name: 'EnvironmentRequest: provided in order, then deleted',
  alwaysAbandonAt: 'create: environment-request creates jobs/env-device-HASH #1',
  stages: [
    {
      name: 'create',
      act: create([
        provider('device', 'stand-in:message={"outputs":{"address":"10.0.7.12"}}'),
        { ...provider('runner'), after: ['device'] },
      ]),
      done: (objects) => hasCondition(objects['EnvironmentRequest/env'], 'Ready'),
    },
    { name: 'delete', act: deleteAll(EnvironmentRequest), done: noneOf(EnvironmentRequest) },
  ],
};

export const failing = {
  ...shared,
  name: 'EnvironmentRequest: failed, released, expired',
  stages: [
    {
      name: 'create',
      act: create([
        provider('endless', 'stand-in:after=never'),
        { ...provider('stuck'), image: 'provider:missing' },
        provider('broken', 'stand-in:exit=1'),
      ]),
      done: (objects) => hasCondition(objects['EnvironmentRequest/env'], 'Released'),
    },
    {
      name: 'expire',
      act({ kube, at, wait }) {
        wait(2000);
        return kube.patch(EnvironmentRequest, at('env'), { spec: { ttl: '1s' } });
      },
      done: noneOf(EnvironmentRequest),
    },
  ],
};

export const sidecar = {
  ...shared,
  name: 'EnvironmentRequest: provided beside a sidecar',
  stages: [
    {
      name: 'create',
      act: create([provider('device', 'stand-in:after=never')]),
      done: (objects) => objects['EnvironmentRequest/env'].status.phase === 'Running',
    },
    {
      name: 'exit',
      // The provider exited so long ago that its sidecar is due to be stopped.
      async act({ kube, namespace, now }) {
        const [{ metadata, status }] = await kube.list(Pod, { namespace });
        const [running] = status.containerStatuses;
        const terminated = { exitCode: 0, finishedAt: new Date(now() - 120_000).toISOString() };
        const containerStatuses = [
          { ...running, state: { terminated } },
          { ...running, name: 'mesh' },
        ];
        await kube.patch(Pod, metadata, { status: { containerStatuses } }, 'status');
      },
      done: (objects) => hasCondition(objects['EnvironmentRequest/env'], 'Ready') && noneOf(Pod)(objects),
    },
    { name: 'delete', act: deleteAll(EnvironmentRequest), done: noneOf(EnvironmentRequest) },
  ],
};

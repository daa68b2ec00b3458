import { expect } from 'vitest';
import { Job } from '../../../lib/api/index.ts';
import reconciler from '../../../lib/reconcilers/environment-request/reconciler.ts';
import { EnvironmentRequest } from '../../../lib/reconcilers/environment-request/resource.ts';
import { authorizeDefaultAccount, deleteAll, hasCondition, noneOf } from './scenario.ts';

const provider = (name, ...args) => ({ name, image: 'provider:1', args, release: { args: ['give-back'] } });

const create = (providers) => async (user) => {
  await authorizeDefaultAccount(user);
  await user.kube.create(EnvironmentRequest, { metadata: user.at('env'), spec: { providers, timeout: '1h' } });
};

const shared = {
  reconcilers: [reconciler],
  kinds: [Job],
  abandon: deleteAll(EnvironmentRequest),
  /** However early the request is abandoned, each provider that has started has a release Job. */
  check(tally) {
    const jobs = Object.keys(tally).filter((object) => object.startsWith('jobs/'));
    const { releases = [], providers = [] } = Object.groupBy(jobs, (job) =>
      /release/.test(job) ? 'releases' : 'providers',
    );
    expect(releases.map((job) => job.replace('-release', '')).sort()).toEqual(providers.sort());
  },
};

export const provided = {
  ...shared,
  name: 'EnvironmentRequest: provided, then deleted',
  alwaysAbandonAt: 'create: environment-request creates jobs/env-device-HASH #1',
  stages: [
    {
      name: 'create',
      act: create([provider('device'), provider('logs')]),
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
      act: create([provider('endless', 'stand-in:after=never'), provider('broken', 'stand-in:exit=1')]),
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

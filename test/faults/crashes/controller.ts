// A scenario for a controller of a built-in kind, with children in other clusters.
import { expect } from 'vitest';
import { ConfigMap } from '../../../lib/api/index.ts';
import replicator, { REPLICATED } from '../../fixtures/replicator.ts';
import { noneOf } from './scenario.ts';

const copies = (expected) => (objects) =>
  String(['edge-1', 'edge-2'].map((name) => objects[`ConfigMap/${name}-app`]?.data.version ?? '-')) === expected;
const patch = (change) => (user) => user.kube.patch(ConfigMap, user.at('app'), change);
const remove = (user) => user.kube.delete(ConfigMap, user.at('app'));
const unlabelled = Object.fromEntries(Object.keys(REPLICATED).map((key) => [key, null]));

export const controller = {
  name: 'A controller: replicated, moved, dead-lettered, recovered, unselected, deleted',
  reconcilers: [replicator],
  kinds: [],
  stages: [
    {
      name: 'create',
      act: ({ kube, at }) =>
        kube.create(ConfigMap, {
          metadata: { ...at('app'), labels: REPLICATED },
          data: { to: 'edge-1', version: '1' },
        }),
      done: copies('1,-'),
    },
    { name: 'move', act: patch({ data: { to: 'edge-2' } }), done: copies('-,1') },
    {
      name: 'fail',
      act: patch({ data: { version: '2', fail: 'Out of order.' } }),
      done: (_, writes) => writes.some(({ object }) => object.includes('_dead')),
    },
    {
      name: 'recover',
      act: (user) => patch({ data: { fail: null } })(user).then(user.redrive),
      done: copies('-,2'),
    },
    {
      name: 'unselect',
      act: patch({ metadata: { labels: unlabelled } }),
      done: (objects) => copies('-,-')(objects) && !objects['ConfigMap/app'].metadata.finalizers,
    },
    { name: 'select again', act: patch({ metadata: { labels: REPLICATED } }), done: copies('-,2') },
    { name: 'delete', act: remove, done: noneOf(ConfigMap) },
  ],
  abandon: remove,
  isAbandoned: noneOf(ConfigMap),
  alwaysAbandonAt: 'create: replicator creates configmaps/edge-1-app #1',
  /** The ControllerFailure is in no namespace, and so not among the objects that are compared. */
  check(tally) {
    for (const [object, { creates, deletes }] of Object.entries(tally)) {
      if (object.startsWith('controllerfailures/')) expect(deletes, object).toBe(creates);
    }
  },
};

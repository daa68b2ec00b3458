import { expect, it } from 'vitest';
import { Cluster } from '../../lib/kube/cluster.ts';
import { targetOf } from '../../lib/runtime/reconcile/target.ts';

const clusters = new Map(['hub', 'edge'].map((name) => [name, new Cluster(name, () => Promise.reject())]));

it.each([
  [{}, {}, {}, 'hub'],
  [{}, { cluster: 'edge' }, {}, 'edge'],
  [{ cluster: 'edge' }, { cluster: 'edge' }, {}, 'edge'],
  [{ cluster: 'edge' }, { cluster: 'hub' }, {}, 'ClusterNotAllowed'],
  [{}, { cluster: 'typo' }, {}, 'UnknownCluster'],
  [{ namespace: 'kube-system' }, {}, {}, 'AccountNotAllowed'],
  [{ namespace: 'outrigger-system' }, {}, {}, 'AccountNotAllowed'],
  [{ namespace: 'kube-system' }, {}, { namespaces: ['kube-system'] }, 'hub'],
  [{}, {}, { namespaces: ['other'] }, 'AccountNotAllowed'],
  [{}, {}, { serviceAccounts: ['other'] }, 'AccountNotAllowed'],
  [{}, { serviceAccountName: 'a:b\r\n' }, {}, 'AccountNotAllowed'],
])('an object at %j that asks for %j under %j gets %s', (place, choice, impersonation, expected) => {
  const key = { reconciler: 'work', cluster: 'hub', namespace: 'team', name: 'a', ...place };
  let result;
  try {
    result = targetOf(
      { clusters, settings: { hub: 'hub', impersonation } },
      key,
      { serviceAccountName: 'deployer', ...choice },
      {},
    ).cluster;
  } catch (error) {
    result = error.reason;
  }
  expect(result).toBe(expected);
});

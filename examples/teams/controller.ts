// Gives each Namespace with the label `team` a quota, and lets the group `team-NAME` edit it.
import { defineController, Namespace, ResourceQuota, RoleBinding, ready } from 'outrigger-k8s';

const apiGroup = 'rbac.authorization.k8s.io';

export default defineController(Namespace, {
  name: 'teams',
  select: { labels: { matchExpressions: [{ key: 'team', operator: 'Exists' }] } },
  owns: [ResourceQuota, RoleBinding],
  rules: [{ apiGroups: [apiGroup], resources: ['clusterroles'], resourceNames: ['edit'], verbs: ['bind'] }],
  async reconcile({ metadata: { name: namespace, labels } }, { children }) {
    await children.apply(ResourceQuota, { namespace, name: 'team', spec: { hard: { pods: '50' } } });
    await children.apply(RoleBinding, {
      namespace,
      name: 'team',
      roleRef: { apiGroup, kind: 'ClusterRole', name: 'edit' },
      subjects: [{ apiGroup, kind: 'Group', name: `team-${labels?.team}` }],
    });
    return ready();
  },
});

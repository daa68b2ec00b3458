// A sample. Put in your own accounts and clusters, then follow docs/operations/deploying/deploying.md.
import { defineConfig } from 'outrigger-k8s/cdk';

export default defineConfig({
  deployers: [{ namespace: 'platform', serviceAccount: 'deployer', clusterRole: 'admin' }],
  stages: {
    dev: {
      account: '111111111111',
      region: 'eu-west-1',
      clusters: [{ name: 'dev', eks: {} }],
    },
    prod: {
      account: '222222222222',
      region: 'eu-west-1',
      hub: 'hub',
      clusters: [
        { name: 'hub', eks: { name: 'platform' } },
        {
          name: 'us-1',
          labels: { tier: 'app' },
          variables: { domain: 'us.example.com' },
          eks: { region: 'us-east-1' },
        },
        { name: 'edge-1', labels: { tier: 'edge' }, secret: { id: 'kubeconfigs/edge-1' }, events: 'webhook' },
      ],
      webhook: {},
      alarms: { emails: ['on-call@example.com'] },
    },
  },
});

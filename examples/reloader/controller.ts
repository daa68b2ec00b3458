// Restarts a Deployment's pods when a ConfigMap that its annotation names has changed.
import { ConfigMap, Deployment, defineController, digest, type Live, ready, waiting } from 'outrigger-k8s';

const RELOAD = 'example.com/reload';
const LOADED = 'example.com/loaded';

const namesIn = ({ metadata }: Live<unknown>): string[] => metadata.annotations?.[RELOAD]?.match(/[^,\s]+/g) ?? [];

export default defineController(Deployment, {
  name: 'reloader',
  select: { annotation: RELOAD },
  watches: [{ kind: ConfigMap, reference: namesIn }],
  rules: [{ apiGroups: ['apps'], resources: ['deployments'], verbs: ['patch'] }],
  async reconcile(deployment, { kube }) {
    const contents = [];
    for (const name of namesIn(deployment)) {
      const configMap = await kube.get(ConfigMap, { namespace: deployment.metadata.namespace, name });
      if (!configMap) return waiting(`There is no ConfigMap "${name}".`, { checkEvery: '1h' });
      contents.push(configMap.data, configMap.binaryData);
    }
    // A change to the pod template, even to an annotation, starts a rollout.
    const annotations = { [LOADED]: digest(JSON.stringify(contents)) };
    if (deployment.spec?.template.metadata?.annotations?.[LOADED] !== annotations[LOADED]) {
      await kube.patch(Deployment, deployment.metadata, { spec: { template: { metadata: { annotations } } } });
    }
    return ready();
  },
});

// A baseline: the usual way to write a controller with @kubernetes/client-node, from an informer, a
// work queue and a generated API class.
import { CustomObjectsApi, KubeConfig, makeInformer } from '@kubernetes/client-node';
import { Counter, statusOf } from './counter.ts';
import { CONCURRENCY } from './numbers.ts';

const resource = { group: 'bench.outrigger.dev', version: 'v1', plural: Counter.plural };

/**
 * Resolves once the informer has listed the objects. `onWrite` is called after each status write.
 */
export async function startInformerController(kubeconfig, onWrite = () => {}) {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const api = config.makeApiClient(CustomObjectsApi);
  const informer = makeInformer(config, `/apis/${Counter.apiVersion}/${Counter.plural}`, () =>
    api.listClusterCustomObject(resource),
  );
  const pending = new Map();
  let working = 0;

  const work = async () => {
    working++;
    for (const [name, object] of pending) {
      pending.delete(name);
      const body = [
        { op: 'replace', path: '/metadata/resourceVersion', value: object.metadata.resourceVersion },
        { op: 'add', path: '/status', value: statusOf(object) },
      ];
      await api.patchNamespacedCustomObjectStatus({ ...resource, namespace: object.metadata.namespace, name, body });
      onWrite();
    }
    working--;
  };
  const enqueue = (object) => {
    if (object.status?.observedGeneration === object.metadata.generation) return;
    pending.set(object.metadata.name, object);
    if (working < CONCURRENCY) void work();
  };
  informer.on('add', enqueue);
  informer.on('update', enqueue);
  await informer.start();
  return { [Symbol.asyncDispose]: () => informer.stop() };
}

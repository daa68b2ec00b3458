// A namespace with Works in it, and the means to tell what they cost.
import { until } from '../../../lib/local/until.ts';
import { requestFor } from '../../../lib/queue/message.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { conditionOf, configMap, deployment, grant, newNamespace, service } from '../../support/objects.ts';

/** Longer than the second for which the forwarder may hold a request back. */
export const QUIET_MS = 1500;
/** A periodic check can fall anywhere in its interval, and would be counted as part of something else. */
const NO_CHECKS = { checkInterval: '10000h' };
export const PATIENTLY = { timeoutMs: 900_000 };

/** A ConfigMap, a Service and a Deployment. */
export const appOf = (name, version = 1, serviceSpec = {}) => [
  configMap(name, { greeting: 'hello' }),
  service(name, { selector: { app: name }, ...serviceSpec }),
  deployment(name, {
    replicas: 2,
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'app', image: `app:${version}` }] } },
  }),
];

export const isReady = (work) =>
  work.status?.observedGeneration === work.metadata.generation && conditionOf(work, 'Ready')?.status === 'True';

export async function newTenant({ stack, kube, seen }) {
  const namespace = await newNamespace(kube);
  await grant(kube, { namespace, name: 'default' }, namespace);
  const outbox = new Outbox(stack.sqs, stack.settings.name);
  const keyOf = (name) => ({ reconciler: 'work', cluster: 'hub', namespace, name });
  const reconcilesSince = (index) =>
    seen.reconciles
      .slice(index)
      .filter((line) => line.includes(`"namespace":"${namespace}"`))
      .map((line) => JSON.parse(line));

  /** Waits until nothing has been reconciled for a while. */
  const quiet = async (ms = QUIET_MS) => {
    let [count, since] = [-1, 0];
    const isQuiet = () => {
      if (count !== seen.reconciles.length) [count, since] = [seen.reconciles.length, performance.now()];
      return performance.now() - since > ms;
    };
    await until('quiet', isQuiet, PATIENTLY);
  };

  return {
    namespace,
    keyOf,
    quiet,
    reconcilesSince,
    create: (name, manifests, spec = NO_CHECKS) =>
      kube.create(Work, { metadata: { namespace, name }, spec: { manifests, ...spec } }),
    edit: (name, manifests) => kube.patch(Work, keyOf(name), { spec: { manifests } }),
    check: (...names) => outbox.enqueue(names.map((name) => requestFor(keyOf(name), 'check'))),
    /** Waits for that many of its Works to report being ready, from that line of the log on. It asks no API server. */
    async readyCount(count, from) {
      const names = new Set();
      let next = from;
      const hasCome = () => {
        for (const { outcome, name } of reconcilesSince(next)) if (outcome === 'ready') names.add(name);
        next = seen.reconciles.length;
        return names.size >= count;
      };
      await until(`${count} ready Works`, hasCome, PATIENTLY);
    },

    /** What its Works' reconciles cost from now until `action` has had its whole effect. */
    async spentOn(action, quietMs = QUIET_MS) {
      const [from, startedAt] = [seen.reconciles.length, performance.now()];
      await action(from);
      const wallMs = performance.now() - startedAt;
      await until('a reconcile', () => reconcilesSince(from).length > 0, PATIENTLY);
      await quiet(quietMs);
      const sum = (field) => reconcilesSince(from).reduce((total, line) => total + line[field], 0);
      return { requests: sum('requests'), ms: sum('ms'), wallMs };
    },
  };
}

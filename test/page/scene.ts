// An embedded stack of three clusters on a bad day, with something for every view of the page.
import { join } from 'node:path';
import { ConfigMap, Secret } from '../../lib/api/index.ts';
import { ControllerFailure } from '../../lib/core/failure-record.ts';
import { approveStage } from '../../lib/fleet/rollout/approve.ts';
import { startStack } from '../../lib/local/stack.ts';
import { until } from '../../lib/local/until.ts';
import { Component } from '../../lib/reconcilers/component/resource.ts';
import { EnvironmentRequest } from '../../lib/reconcilers/environment-request/resource.ts';
import { Operation } from '../../lib/reconcilers/operation/resource.ts';
import { ResourceBinding } from '../../lib/reconcilers/resource-binding/resource.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { runWorker } from '../../lib/worker/index.ts';
import { Probe } from '../fixtures/probe.ts';
import { root, run } from '../support/commands.ts';
import { conditionOf, configMap, deployment, grant, newNamespace } from '../support/objects.ts';
import { createOperation, whenObject } from '../support/reconcilers/operations.ts';

export const CLUSTERS = ['hub', 'edge-1', 'edge-2'];
/** Each is given to the cluster as a secret, and none may reach the browser. */
export const SECRETS = {
  chart: 'hunter2-chart',
  inline: 'hunter2-inline',
  drifted: 'hunter2-drifted',
  parameter: 'hunter2-parameter',
};
export const HOSTILE = '<img src=x onerror="window.pwned=1"></script><script>window.pwned=1</script>';

export async function startScene() {
  const stack = await startStack({
    clusters: CLUSTERS,
    reconcilers: [join(root, 'test/fixtures/probe.ts'), join(root, 'test/page/certifier.ts')],
    settings: { maxAttempts: 3, redriveEvery: 'off', sweepEvery: 'off' },
    placement: { 'edge-1': { labels: { region: 'west' } }, 'edge-2': { labels: { region: 'east' } } },
  });
  const on = Object.fromEntries(stack.members.map(({ name, cluster }) => [name, cluster.client()]));
  const command = async (program, args, input?) => {
    const { code, stdout, stderr } = await run(join(stack.bin, program), args, { env: stack.env, input });
    if (code !== 0) throw new Error(stderr);
    return stdout;
  };
  const says = (kind, metadata, reason, kube = on.hub, type = 'Ready') =>
    whenObject(kube, kind, { metadata }, (live) => {
      const condition = conditionOf(live, type);
      return condition?.reason === reason && condition.observedGeneration === live.metadata.generation;
    });
  const scene = { stack, on, command, says };
  try {
    for (const kube of Object.values(on)) {
      for (const namespace of ['shop', 'platform']) {
        await newNamespace(kube, namespace);
        await grant(kube, { namespace, name: 'default' }, namespace);
      }
    }
    await Promise.all([staged, drifted, deadLettered, atRest, ownKinds, runs].map((part) => part(scene)));
  } catch (error) {
    await stack[Symbol.asyncDispose]();
    throw error;
  }
  return scene;
}

const shop = (name) => ({ namespace: 'shop', name });
const bind = (kube, metadata, template, spec = {}) =>
  kube.create(ResourceBinding, {
    metadata,
    spec: { clusters: CLUSTERS, template, rollout: { maxUnavailable: 3 }, ...spec },
  });

/** The example chart, whose second revision awaits approval. */
async function staged({ on, command, says }) {
  const stages = [
    { name: 'canary', clusters: ['edge-1'], soak: '1s' },
    { name: 'prod', approval: 'Manual', maxUnavailable: 2 },
  ];
  const from = JSON.stringify({ kind: 'ResourceBinding', spec: { clusters: CLUSTERS, rollout: { stages } } });
  for (const greeting of ['hello', 'welcome']) {
    const flags = `bind web -n shop --chart examples/chart --from - --allow-random --set greeting=${greeting},password=${SECRETS.chart}`;
    await command('kubectl', ['apply', '--server-side', '-f', '-'], await command('outrigger', flags.split(' '), from));
    await says(ResourceBinding, shop('web'), 'AwaitingApproval');
    if (greeting === 'welcome') return;
    await approveStage(on.hub, shop('web'), { stage: 'prod' });
    await says(ResourceBinding, shop('web'), 'RolledOut');
  }
}

async function drifted({ on, command, says }) {
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'catalog' },
    stringData: { key: SECRETS.inline },
  };
  const manifests = [deployment('catalog'), configMap('catalog', { banner: 'Sale', pageSize: '20' }), secret];
  await bind(on.hub, shop('catalog'), { manifests, applyStrategy: { whenToApply: 'IfNotDrifted' } });
  await says(ResourceBinding, shop('catalog'), 'RolledOut');
  await on['edge-2'].patch(ConfigMap, shop('catalog'), { data: { banner: HOSTILE, pageSize: '50' } });
  await on['edge-2'].patch(Secret, shop('catalog'), { stringData: { key: SECRETS.drifted } });
  // Secrets are not watched, so this edit would otherwise wait for the periodic check.
  await command('outrigger', ['wake', '-n', 'shop', 'work/catalog.edge-2']);
  await whenObject(on.hub, ResourceBinding, { metadata: shop('catalog') }, (live) => live.status.totals.drifted === 2);
}

/** Its account has rights in the hub alone, so two clusters fail for one cause. */
async function deadLettered({ on, says }) {
  await grant(on.hub, shop('indexer'), 'shop');
  await bind(on.hub, shop('search'), { manifests: [configMap('search')], serviceAccountName: 'indexer' });
  for (const cluster of ['edge-1', 'edge-2'])
    await says(Work, shop(`search.${cluster}`), 'DeadLettered', on.hub, 'Stalled');
}

async function atRest({ on, says }) {
  const [dns, metrics] = ['dns', 'metrics'].map((name) => ({ namespace: 'platform', name }));
  await bind(on.hub, dns, { manifests: [deployment('dns')] });
  await on.hub.create(Component, {
    metadata: metrics,
    spec: { cluster: 'edge-1', version: '1.4.2', manifests: [deployment('metrics')] },
  });
  await says(ResourceBinding, dns, 'RolledOut');
  await on.hub.patch(ResourceBinding, dns, { spec: { hold: ['edge-2'] } });
  await says(ResourceBinding, dns, 'RolledOut');
  await says(Component, metrics, 'AsExpected');
}

/** A resource of the user's own that lives in a member, and a controller's object in the hub. */
async function ownKinds({ on, says }) {
  await on['edge-1'].create(Probe, { metadata: shop('checkout'), spec: { act: 'fail', value: HOSTILE } });
  await on.hub.create(ConfigMap, { metadata: { ...shop('tls'), labels: { certify: 'true' } } });
  await says(Probe, shop('checkout'), 'DeadLettered', on['edge-1'], 'Stalled');
  await until('the record', async () => conditionOf((await on.hub.list(ControllerFailure))[0], 'Stalled'));
}

async function runs({ stack, on, command, says }) {
  const steps = ['flash', 'verify', 'reboot'].map((name) => ({
    name,
    kind: 'firmware',
    parameters: { password: SECRETS.parameter },
  }));
  const operation = await createOperation(on.hub, 'platform', 'upgrade', { target: 'rack-7', steps });
  const stopping = new AbortController();
  const options = { kind: 'firmware', namespace: 'platform', kubeconfig: stack.env.KUBECONFIG, onMessage() {} };
  const worker = runWorker({ ...options, signal: stopping.signal }, async (step) => {
    step.log(step.name === 'flash' ? 'Wrote 4096 blocks.' : `Checksum differs: ${HOSTILE}`);
    return step.name === 'flash' ? { outputs: { session: SECRETS.parameter } } : { exitCode: 3 };
  });
  await whenObject(on.hub, Operation, operation, (live) => conditionOf(live, 'Stalled')).finally(() =>
    stopping.abort(),
  );
  await worker;
  await command('kubectl', ['apply', '-n', 'platform', '-f', 'examples/environment-request.yaml']);
  await says(EnvironmentRequest, { namespace: 'platform', name: 'nightly' }, 'Done');
}

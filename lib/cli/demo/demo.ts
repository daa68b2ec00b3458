// `outrigger demo`: a tour that runs the commands that it shows, and checks the clusters and the
// queues after each. This file starts the embedded stack, `tour.ts` is the script, `app.ts` is what
// it rolls out, and `session.ts` runs and prints each command.
import { randomBytes } from 'node:crypto';
import { Namespace } from '../../api/kinds.ts';
import type { Kube } from '../../api/kube.ts';
import { oneLine } from '../../api/values/text.ts';
import { startStack } from '../../local/stack.ts';
import { until } from '../../local/until.ts';
import { ResourceBinding } from '../../reconcilers/resource-binding/resource.ts';
import { Work } from '../../reconcilers/work/resource.ts';
import { type OwnClusterOptions, ownCluster } from '../arguments.ts';
import { interruption } from '../interruption.ts';
import { APP } from './app.ts';
import { DemoSession, failurePrinter } from './session.ts';
import { tour } from './tour.ts';

export async function demo(options: OwnClusterOptions): Promise<void> {
  const own = ownCluster(options);
  const signal = interruption();
  console.log(
    own
      ? 'Starting SQS, a forwarder and the functions. Your cluster is called hub here.'
      : [
          'Starting three Kubernetes control planes, SQS, the forwarders and the functions…',
          'hub and edge-1 send to SQS. edge-2 has no AWS keys, and posts signed batches to the webhook.',
          'A stand-in kubelet marks pods ready. No container runs.',
        ].join('\n'),
  );
  await using stack = await startStack({
    own,
    signal,
    clusters: own ? ['hub'] : ['hub', 'edge-1', 'edge-2'],
    events: { 'edge-2': 'webhook' },
    builtIns: ['work', 'resource-binding'],
    settings: { maxAttempts: 3, redriveEvery: 'off' },
    onLine: failurePrinter(),
  });
  const [hub] = stack.members;
  const version = await hub?.cluster.connection.json<{ gitVersion: string }>({ path: '/version', signal });
  console.log(`hub runs Kubernetes ${oneLine(version?.gitVersion ?? '')}.`);
  // In the user's own cluster the name is random, so that it cannot be a namespace of theirs.
  const namespace = own ? `outrigger-demo-${randomBytes(3).toString('hex')}` : 'shop';
  const session = new DemoSession(stack, namespace, signal);
  for (const { cluster } of stack.members) await cluster.client().create(Namespace, { metadata: { name: namespace } });
  try {
    await tour(session);
    console.log('\nEvery step passed. To try things yourself: outrigger dev (in a clone: npm run -s outrigger -- dev)');
  } finally {
    if (own) await cleanUp(session.kube('hub'), namespace);
  }
}

/**
 * Deletes the demo's objects while the stack still runs. Afterwards nothing would remove their
 * finalizers, and they would stay in the user's cluster for good.
 */
async function cleanUp(kube: Kube, namespace: string): Promise<void> {
  await kube.delete(Namespace, { name: namespace });
  await kube.delete(ResourceBinding, { namespace, name: APP });
  await until("the demo's binding and its Work to go", async () => {
    const left = await Promise.all([kube.list(ResourceBinding, { namespace }), kube.list(Work, { namespace })]);
    return left.flat().length === 0;
  });
}

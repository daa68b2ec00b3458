// The forwarder, as a process that the test can kill. It renews its watches often, so that it
// notices a silent one after 8 s instead of 75 s. It prints each request that SQS refuses, which
// the test waits for.
import { Forwarder } from '../../../lib/events/forwarder/forwarder.ts';
import { fromKubeconfig } from '../../../lib/kube/auth/credentials.ts';
import { Cluster } from '../../../lib/kube/cluster.ts';
import { environmentOf } from '../../../lib/runtime/environment.ts';
import { loadSettings } from '../../../lib/runtime/settings.ts';

const { settings, outbox, telemetry } = environmentOf(loadSettings());
const cluster = new Cluster(settings.hub, fromKubeconfig({}));
const loggingOutbox = {
  heartbeat: outbox.heartbeat.bind(outbox),
  async enqueue(requests) {
    const refusals = await outbox.enqueue(requests);
    for (const [index, { name }] of requests.entries()) if (refusals[index]) console.log(`Refused: ${name}`);
    return refusals;
  },
};
const forwarder = new Forwarder({ ...settings, cluster, outbox: loggingOutbox, log: telemetry.log(), renewSeconds: 6 });
await forwarder.run(new AbortController().signal);

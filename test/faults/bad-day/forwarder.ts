// The forwarder as a process that can be killed. Its watches are short, so that it notices a silent one in 8 s, not 75.
import { Forwarder } from '../../../lib/events/forwarder/forwarder.ts';
import { fromKubeconfig } from '../../../lib/kube/auth/credentials.ts';
import { Cluster } from '../../../lib/kube/cluster.ts';
import { environmentOf } from '../../../lib/runtime/environment.ts';
import { loadSettings } from '../../../lib/runtime/settings.ts';

const { settings, outbox, telemetry } = environmentOf(loadSettings());
const cluster = new Cluster(settings.hub, fromKubeconfig({}));
const telling = {
  heartbeat: outbox.heartbeat.bind(outbox),
  async enqueue(wakes) {
    const refusals = await outbox.enqueue(wakes);
    for (const [index, { name }] of wakes.entries()) if (refusals[index]) console.log(`Refused: ${name}`);
    return refusals;
  },
};
const forwarder = new Forwarder({ ...settings, cluster, outbox: telling, log: telemetry.log(), renewSeconds: 6 });
await forwarder.run(new AbortController().signal);

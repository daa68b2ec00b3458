import { ConfigError } from '../core/errors.ts';
import { counted } from '../core/text.ts';
import { Forwarder } from '../events/forwarder.ts';
import { serveHealth } from '../events/health-server.ts';
import { Cluster } from '../kube/cluster.ts';
import { fromKubeconfig, type KubeconfigChoice } from '../kube/credentials.ts';
import { Outbox } from '../queue/outbox.ts';
import { Sqs } from '../queue/sqs.ts';
import { loadSettings } from '../runtime/settings.ts';
import { Telemetry } from '../runtime/telemetry.ts';
import { interruption } from './interruption.ts';

interface ForwardOptions extends KubeconfigChoice {
  cluster: string;
  healthAddress: { host: string; port: number };
}

export async function forward(options: ForwardOptions): Promise<void> {
  const signal = interruption();
  const { name, hub, clusters, reconcilers, queueBaseUrl } = loadSettings();
  if (!clusters.some((cluster) => cluster.name === options.cluster)) {
    const known = clusters.map((cluster) => cluster.name).join(', ');
    throw new ConfigError(`The deployment has no cluster "${options.cluster}". Choose one of: ${known}.`);
  }
  const credentials = fromKubeconfig(options);
  // A cluster that is down is waited for. A kubeconfig that is wrong is not.
  await credentials();

  const cluster = new Cluster(options.cluster, credentials);
  const log = new Telemetry(name).log({ cluster: cluster.name });
  const forwarder = new Forwarder({ cluster, hub, reconcilers, log, outbox: new Outbox(new Sqs(queueBaseUrl), name) });
  const server = await serveHealth(() => forwarder.health(), options.healthAddress.host, options.healthAddress.port);
  const unsent = await forwarder.run(signal);
  server.close().closeAllConnections();
  cluster.connection.close();
  if (unsent > 0)
    throw new Error(`Stopped with ${counted(unsent, 'key')} not sent. The next start wakes every object.`);
  log.info('Stopped');
}

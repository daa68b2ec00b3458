import { readFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { counted } from '../../../api/values/text.ts';
import type { Settings } from '../../../core/settings.ts';
import { Forwarder, type ForwarderOptions } from '../../../events/forwarder/forwarder.ts';
import { serveHealth } from '../../../events/forwarder/health-server.ts';
import { agentVariablesFor } from '../../../events/forwarder/pod-identity.ts';
import { WebhookSender } from '../../../events/webhook/sender.ts';
import { clusterOfToken } from '../../../events/webhook/token.ts';
import { decodeText } from '../../../files/decode.ts';
import { fromKubeconfig, type KubeconfigChoice } from '../../../kube/auth/credentials.ts';
import { Cluster } from '../../../kube/cluster.ts';
import { loadReaderOf } from '../../../queue/load.ts';
import { Outbox } from '../../../queue/outbox.ts';
import { Sqs } from '../../../queue/sqs.ts';
import { Telemetry } from '../../../runtime/telemetry.ts';
import { UsageError } from '../../arguments.ts';
import { readSettingsFile } from '../../input/settings-file.ts';
import { interruption } from '../../interruption.ts';

interface ForwardOptions extends KubeconfigChoice {
  cluster: string;
  webhookUrl?: string;
  tokenFile?: string;
  healthAddress: { host: string; port: number };
}

export async function forward(options: ForwardOptions): Promise<void> {
  if ((options.webhookUrl === undefined) !== (options.tokenFile === undefined))
    throw new UsageError('--webhook-url and --token-file go together. With neither, keys are sent to SQS.');
  // By default V8 lets the heap grow to three times the live data while a large list is read. These
  // flags make it collect garbage sooner, which keeps the pod small.
  for (const flag of ['--optimize-for-size', '--semi-space-growth-factor=1']) setFlagsFromString(flag);
  Object.assign(process.env, agentVariablesFor(process.env));
  const signal = interruption();
  const settings = readSettingsFile();
  const { name, hub, clusters, reconcilers } = settings;
  if (!clusters.some((cluster) => cluster.name === options.cluster)) {
    const known = clusters.map((cluster) => cluster.name).join(', ');
    throw new ConfigError(`The deployment has no cluster "${options.cluster}". Choose one of: ${known}.`);
  }
  const queues = connectToQueues(settings, options);
  const credentials = fromKubeconfig(options);
  // Loading the credentials now makes a wrong kubeconfig fail at once. A cluster that is merely
  // down is not an error: the forwarder waits for it.
  await credentials();

  const cluster = new Cluster(options.cluster, credentials);
  const log = new Telemetry(name).log({ cluster: cluster.name });
  const forwarder = new Forwarder({ cluster, hub, reconcilers, log, ...queues });
  const server = await serveHealth(() => forwarder.health(), options.healthAddress.host, options.healthAddress.port);
  const unsent = await forwarder.run(signal);
  server.close().closeAllConnections();
  cluster.connection.close();
  if (unsent > 0)
    throw new Error(
      `Stopped with ${counted(unsent, 'key')} not sent. The next start requests a reconcile of every object.`,
    );
  log.info('Stopped');
}

function connectToQueues(
  settings: Settings,
  { cluster, webhookUrl, tokenFile }: ForwardOptions,
): Pick<ForwarderOptions, 'outbox' | 'readLoad'> {
  if (webhookUrl === undefined || tokenFile === undefined) {
    const sqs = new Sqs(settings.queueBaseUrl);
    return { outbox: new Outbox(sqs, settings.name), readLoad: loadReaderOf(sqs, settings) };
  }
  const token = (): string => readToken(tokenFile, cluster);
  // The file is read again for each batch, so that a rotated token is picked up. This first read
  // makes a bad file fail at start-up.
  token();
  return { outbox: new WebhookSender(webhookUrl, token) };
}

function readToken(file: string, cluster: string): string {
  const refuse = (problem: string): never => {
    throw new ConfigError(`${problem} Save \`outrigger token --cluster ${cluster} --for forwarder\` there, as UTF-8.`);
  };
  let token = '';
  try {
    token = decodeText(readFileSync(file)).trim();
  } catch (error) {
    refuse(`Cannot read the token file ${file}: ${messageOf(error)}.`);
  }
  const owner = clusterOfToken(token);
  if (owner !== cluster) refuse(owner ? `${file} holds the token of ${owner}.` : `${file} does not hold a token.`);
  return token;
}

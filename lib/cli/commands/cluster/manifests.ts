import { Secret } from '../../../api/kinds.ts';
import { resourceName } from '../../../api/object.ts';
import type { EventMode } from '../../../core/settings.ts';
import { CONFIG_FILE, loadConfig } from '../../../deploy/config/file.ts';
import type { DeployedCluster, Deployment } from '../../../deploy/deployment.ts';
import { unseenByAdmission } from '../../../deploy/manifests/admission.ts';
import { yamlOf } from '../../../deploy/manifests/manifests.ts';
import { eventSourcesOf } from '../../../events/rules.ts';
import { UsageError } from '../../arguments.ts';
import { buildObjects, type ObjectOptions } from './objects.ts';

interface ManifestsOptions extends ObjectOptions {
  cluster: string;
  config?: string;
  stage?: string;
  events?: EventMode;
  json?: boolean;
}

export async function manifests(options: ManifestsOptions): Promise<void> {
  const { deployment, cluster: configured } = chooseCluster(await loadConfig(options.config), options);
  const cluster = { ...configured, events: options.events ?? configured.events };
  refuseInapplicableOptions(options, cluster.events);
  const onToken = (url: string): void =>
    note(`This output holds a token for ${url}. Keep it out of Git: see --credential.`);
  const objects = await buildObjects(deployment, cluster, { ...options, onToken, canOmitToken: true });

  for (const caveat of caveatsOf(deployment, configured, cluster.events)) note(caveat);
  const list = { apiVersion: 'v1', kind: 'List', items: objects };
  const head = `# For the cluster ${cluster.name} of ${deployment.name}. Apply with: kubectl apply --server-side -f FILE\n`;
  process.stdout.write(options.json ? `${JSON.stringify(list, null, 2)}\n` : `${head}${yamlOf(objects)}`);
}

/** What the user should know about the event mode that the manifests are for. */
function* caveatsOf({ settings }: Deployment, configured: DeployedCluster, events: EventMode): Generator<string> {
  const { name: cluster } = configured;
  if (events !== configured.events) {
    yield `The config gives ${cluster} the events "${configured.events}", and its AWS role, secret and alarm follow ` +
      `the config. Set events: '${events}' there too, and deploy.`;
  }
  if (events === 'admission' || events === 'none') {
    const unseen = events === 'admission' ? unseenByAdmission(settings) : [];
    if (unseen.length > 0) {
      yield 'The admission webhook does not report every change to these resources, so some wait for ' +
        `the next periodic check or sweep: ${unseen.join(', ')}.`;
    }
    if (settings.sweepEvery === 'off')
      yield `With the events "${events}" only the sweep finds a missed change, and it is off. Set sweepEvery.`;
    return;
  }
  const sources = eventSourcesOf(settings.reconcilers, { cluster, hub: settings.hub });
  if (sources.some(({ kind }) => resourceName(kind) === resourceName(Secret)))
    yield "A reconciler watches Secrets, so the forwarder's account may read every Secret in the cluster.";
}

/** Finds the cluster in the config. `--stage` is needed only if several stages have that name. */
function chooseCluster(
  deployments: readonly Deployment[],
  { cluster: name, stage, config = CONFIG_FILE }: ManifestsOptions,
): { deployment: Deployment; cluster: DeployedCluster } {
  const stagesOf = (list: readonly Deployment[]): string => list.map((each) => each.stage).join(', ');
  const stages = deployments.filter((deployment) => stage === undefined || deployment.stage === stage);
  if (stages.length === 0)
    throw new UsageError(`${config} has no stage "${stage}". Choose one of: ${stagesOf(deployments)}.`);
  const all = stages.flatMap((deployment) => deployment.clusters.map((cluster) => ({ deployment, cluster })));
  const found = all.filter(({ cluster }) => cluster.name === name);
  if (found[0] && found.length === 1) return found[0];
  if (found[0]) {
    const choices = stagesOf(found.map(({ deployment }) => deployment));
    throw new UsageError(`Several stages have a cluster "${name}". Choose one with --stage: ${choices}.`);
  }
  const known = [...new Set(all.map(({ cluster }) => cluster.name))].join(', ');
  throw new UsageError(`${config} has no cluster "${name}"${stage ? ` in ${stage}` : ''}. Choose one of: ${known}.`);
}

/** A flag that has no effect in the cluster's event mode is refused, and not silently ignored. */
function refuseInapplicableOptions(options: ManifestsOptions, events: EventMode): void {
  const { image, nodeImage, webhookUrl, webhookCa, credential } = options;
  const refuse = (option: string, modes: EventMode[]): void => {
    if (modes.includes(events)) return;
    throw new UsageError(`${option} is for the events ${modes.join(' and ')}, and this cluster's are "${events}".`);
  };
  if (image !== undefined) refuse('--image', ['forwarder', 'webhook']);
  if (nodeImage !== undefined) refuse('--node-image', ['forwarder', 'webhook']);
  if (webhookCa !== undefined) refuse('--webhook-ca', ['webhook', 'admission']);
  if (webhookUrl !== undefined) refuse('--webhook-url', ['webhook', 'admission']);
  if (credential === 'only') refuse('--credential only', ['webhook', 'admission']);
}

function note(text: string): void {
  console.error(`outrigger: ${text}`);
}

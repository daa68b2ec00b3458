// Starts what brings changes in an embedded stack's clusters to its queues: for each cluster, a
// forwarder that sends to SQS, a forwarder that posts to the webhook, or an admission webhook.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { EventMode, Settings } from '../core/settings.ts';
import { WEBHOOK } from '../deploy/topology.ts';
import type { FleetMember } from './cluster/fleet.ts';
import { ForwarderProcess } from './process/forwarder.ts';
import type { Processes } from './process/processes.ts';
import { registerAdmission } from './webhook/admission.ts';
import type { EmbeddedWebhook } from './webhook/webhook.ts';
import type { Workspace } from './workspace.ts';

export interface EventsOptions {
  /** The `events` field of each cluster in the settings says what to start for it. */
  settings: Settings;
  members: readonly FleetMember[];
  /** It must already be listening. */
  webhook: EmbeddedWebhook;
  workspace: Workspace;
  processes: Processes;
  /** What is started here is registered on this stack, to be stopped with it. */
  cleanup: AsyncDisposableStack;
  /**
   * Writes the settings file of a function or of the forwarder, and returns its environment
   * variables.
   */
  envOf(part: string): Record<string, string>;
  /** Receives each line that the webhook's function logs. */
  onLine(line: string, functionName: string): void;
  signal: AbortSignal | undefined;
}

export interface EventDelivery {
  forwarders: Map<string, ForwarderProcess>;
  webhook: EmbeddedWebhook;
  /**
   * Restarts with a changed list of reconcilers or watched kinds. `envOf` must already reflect the
   * new list. Changes that happen during the restart may be missed.
   */
  restartEvents(settings: Settings): Promise<void>;
}

/**
 * Resolves once every watch is open and every webhook is registered, so that no later change can be
 * missed.
 */
export async function startEvents(options: EventsOptions): Promise<EventDelivery> {
  const { members, webhook, cleanup, envOf, onLine, signal } = options;
  const membersIn = (...modes: EventMode[]): FleetMember[] =>
    members.filter(({ name }) => options.settings.clusters.some((c) => c.name === name && modes.includes(c.events)));
  const forwarders = new Map([
    ...membersIn('forwarder').map(({ name }) => [name, createForwarder(options, name, false)] as const),
    ...membersIn('webhook').map(({ name }) => [name, createForwarder(options, name, true)] as const),
  ]);
  const stop = async (): Promise<void> => {
    await Promise.all([...forwarders.values()].map((forwarder) => forwarder.stop()));
  };
  const start = async (settings: Settings): Promise<void> => {
    await webhook.deploy(envOf(WEBHOOK.name), onLine);
    // This is called for its side effect, which is to rewrite the forwarders' settings file.
    envOf('forwarder');
    for (const member of membersIn('admission')) await registerAdmission(member, settings, webhook, signal);
    await Promise.all([...forwarders.values()].map((forwarder) => forwarder.start(signal)));
  };
  cleanup.defer(stop);
  await start(options.settings);
  return { forwarders, webhook, restartEvents: (settings) => stop().then(() => start(settings)) };
}

/** A forwarder that posts to the webhook gets a token for it, and no AWS keys. */
function createForwarder(
  { workspace, processes, webhook, envOf }: EventsOptions,
  cluster: string,
  usesWebhook: boolean,
): ForwarderProcess {
  const logFile = join(workspace.logs, `${cluster}-forwarder.log`);
  if (!usesWebhook) return new ForwarderProcess(processes, cluster, logFile, envOf('forwarder'));
  const tokenFile = join(workspace.scratch, `${cluster}.token`);
  writeFileSync(tokenFile, webhook.token(cluster, 'forwarder'), { mode: 0o600 });
  const { OUTRIGGER_SETTINGS = '', KUBECONFIG = '' } = envOf('forwarder');
  const env = { OUTRIGGER_SETTINGS, KUBECONFIG, NODE_EXTRA_CA_CERTS: webhook.certificateFile };
  const flags = ['--webhook-url', webhook.server.url, '--token-file', tokenFile];
  return new ForwarderProcess(processes, cluster, logFile, env, flags);
}

// How changes in an embedded stack's clusters reach its queues.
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
  /** Each cluster's `events` says what to start for it. */
  settings: Settings;
  members: readonly FleetMember[];
  /** Listening already. */
  webhook: EmbeddedWebhook;
  workspace: Workspace;
  processes: Processes;
  /** Stops what is started here. */
  cleanup: AsyncDisposableStack;
  /** The environment of a part, with its own settings file and credentials. */
  envOf(part: string): Record<string, string>;
  /** For each line that a function writes. */
  onLine(line: string, functionName: string): void;
  signal: AbortSignal | undefined;
}

export interface EventDelivery {
  forwarders: Map<string, ForwarderProcess>;
  webhook: EmbeddedWebhook;
  /** Takes up a changed list of reconcilers or kinds, once `envOf` gives it too. Changes meanwhile may be missed. */
  restartEvents(settings: Settings): Promise<void>;
}

/** Resolves once no change can be missed. */
export async function startEvents(options: EventsOptions): Promise<EventDelivery> {
  const { members, webhook, cleanup, envOf, onLine, signal } = options;
  const membersIn = (...modes: EventMode[]): FleetMember[] =>
    members.filter(({ name }) => options.settings.clusters.some((c) => c.name === name && modes.includes(c.events)));
  const forwarders = new Map([
    ...membersIn('forwarder').map(({ name }) => [name, forwarderOf(options, name, false)] as const),
    ...membersIn('webhook').map(({ name }) => [name, forwarderOf(options, name, true)] as const),
  ]);
  const stop = async (): Promise<void> => {
    await Promise.all([...forwarders.values()].map((forwarder) => forwarder.stop()));
  };
  const start = async (settings: Settings): Promise<void> => {
    await webhook.deploy(envOf(WEBHOOK.name), onLine);
    // Writes the forwarders' settings file anew.
    envOf('forwarder');
    for (const member of membersIn('admission')) await registerAdmission(member, settings, webhook, signal);
    await Promise.all([...forwarders.values()].map((forwarder) => forwarder.start(signal)));
  };
  cleanup.defer(stop);
  await start(options.settings);
  return { forwarders, webhook, restartEvents: (settings) => stop().then(() => start(settings)) };
}

/** One that signs its batches has a token and no AWS keys. */
function forwarderOf(
  { workspace, processes, webhook, envOf }: EventsOptions,
  cluster: string,
  signs: boolean,
): ForwarderProcess {
  const logFile = join(workspace.logs, `${cluster}-forwarder.log`);
  if (!signs) return new ForwarderProcess(processes, cluster, logFile, envOf('forwarder'));
  const tokenFile = join(workspace.scratch, `${cluster}.token`);
  writeFileSync(tokenFile, webhook.token(cluster, 'forwarder'), { mode: 0o600 });
  const { OUTRIGGER_SETTINGS = '', KUBECONFIG = '' } = envOf('forwarder');
  const env = { OUTRIGGER_SETTINGS, KUBECONFIG, NODE_EXTRA_CA_CERTS: webhook.certificateFile };
  const flags = ['--webhook-url', webhook.server.url, '--token-file', tokenFile];
  return new ForwarderProcess(processes, cluster, logFile, env, flags);
}

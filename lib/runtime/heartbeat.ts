import { microTimestamp } from '../api/conditions.ts';
import { messageOf } from '../api/errors.ts';
import { Lease } from '../api/kinds.ts';
import { HEARTBEAT_LEASE } from '../core/settings.ts';
import { VERSION } from '../core/version.ts';
import { isSlowOrStoppedByWebhook } from '../kube/client/refusals.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Heartbeat } from '../queue/message.ts';
import type { Environment } from './environment.ts';

const FORWARDER_VERSION = 'outrigger.dev/forwarder-version';
const WATCHING = 'outrigger.dev/watching';

/**
 * Counts a heartbeat, and writes it to a Lease in the cluster that sent it. The Lease is what
 * `outrigger doctor` reads, and a failed write reveals an unreachable cluster even while none of its
 * objects change. Never rejects.
 */
export async function receiveHeartbeat(
  { telemetry, now }: Environment,
  cluster: Cluster,
  { version = 'unknown', watching }: Heartbeat,
  signal: AbortSignal,
): Promise<void> {
  telemetry.measure('Heartbeats', 1, { cluster: cluster.name });
  const annotations = {
    [FORWARDER_VERSION]: version,
    'outrigger.dev/function-version': VERSION,
    [WATCHING]: watching.join(' '),
  };
  const spec = { renewTime: microTimestamp(now()) };
  try {
    await cluster.client({ signal }).apply(Lease, { metadata: { ...HEARTBEAT_LEASE, annotations }, spec });
  } catch (error) {
    telemetry.log({ cluster: cluster.name }).warn('A heartbeat could not be recorded', { detail: messageOf(error) });
    if (!isSlowOrStoppedByWebhook(error)) telemetry.measure('Unreachable', 1, { cluster: cluster.name });
  }
}

/** The latest heartbeat that was recorded in a cluster, or undefined if there has been none. */
export async function readHeartbeat(
  cluster: Cluster,
  signal: AbortSignal,
): Promise<{ at: number; version: string; watching: string[] } | undefined> {
  const lease = await cluster.client({ signal }).get(Lease, HEARTBEAT_LEASE);
  if (!lease?.spec?.renewTime) return undefined;
  const { [FORWARDER_VERSION]: version = 'unknown', [WATCHING]: watching = '' } = lease.metadata.annotations ?? {};
  return { at: Date.parse(lease.spec.renewTime), version, watching: watching.split(' ') };
}

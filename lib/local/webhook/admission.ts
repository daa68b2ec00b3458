import { ConfigError } from '../../api/errors.ts';
import { Lease } from '../../api/kinds.ts';
import { HEARTBEAT_LEASE, type Settings } from '../../core/settings.ts';
import { probeLease, ValidatingWebhookConfiguration, webhookConfiguration } from '../../deploy/manifests/admission.ts';
import type { FleetMember } from '../cluster/fleet.ts';
import { until } from '../until.ts';
import type { EmbeddedWebhook } from './webhook.ts';

/**
 * Registers the admission webhook that `outrigger manifests` would print. An API server takes a
 * moment to start using it, so this writes a probe Lease until the webhook has renewed the
 * heartbeat Lease in response.
 */
export async function registerAdmission(
  { name, cluster, controlPlane }: FleetMember,
  settings: Settings,
  webhook: EmbeddedWebhook,
  signal: AbortSignal | undefined,
): Promise<void> {
  if (!controlPlane) {
    throw new ConfigError(
      "Your cluster's API server cannot call a webhook on this machine's loopback address. " +
        'Use --events forwarder or --events webhook with it.',
    );
  }
  const kube = cluster.client({ signal, fieldManager: 'outrigger-dev' });
  const { url, certificate } = webhook.server;
  const target = { url, certificate, token: webhook.token(name, 'admission') };
  await kube.apply<object>(ValidatingWebhookConfiguration, webhookConfiguration('outrigger-dev', settings, target));
  const readHeartbeat = async (): Promise<unknown> => (await kube.get(Lease, HEARTBEAT_LEASE))?.spec?.renewTime;
  const before = await readHeartbeat();
  const hasHeartbeatChanged = async (): Promise<boolean> => {
    if ((await readHeartbeat()) !== before) return true;
    await kube.apply<object>(Lease, probeLease(settings));
    return false;
  };
  await until(`the API server of ${name} to call the webhook`, hasHeartbeatChanged, { signal });
}

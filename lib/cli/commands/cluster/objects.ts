// A cluster's objects with their webhook URL and token, for `manifests` and `prepare`.
import { ConfigError, messageOf } from '../../../api/errors.ts';
import type { Draft } from '../../../api/object.ts';
import type { DeployedCluster, Deployment } from '../../../deploy/deployment.ts';
import { credentialOf, manifestsOf } from '../../../deploy/manifests/manifests.ts';
import { routeOf } from '../../../events/webhook/sender.ts';
import { findStack } from '../../deployment/stack.ts';
import { readCertificates } from '../../input/certificate-file.ts';
import { readSettingsFile } from '../../input/settings-file.ts';
import { fetchToken, requireWebhook } from './token.ts';

export interface ObjectOptions {
  image?: string;
  nodeImage?: string;
  credential: 'include' | 'omit' | 'only';
  webhookUrl?: string | undefined;
  webhookCa?: string;
  stack?: string;
  profile?: string;
  /** Whether the command has `--credential`, which an error from AWS then suggests. */
  canOmitToken?: boolean;
  /** Called if the objects hold a token, with the URL that it is for. */
  onToken?(url: string): void;
}

/** Calls AWS only if the output needs the webhook's token, or its URL is not otherwise known. */
export async function buildObjects(
  deployment: Deployment,
  cluster: DeployedCluster,
  options: ObjectOptions,
): Promise<Draft[]> {
  const { events } = cluster;
  const { image, nodeImage, credential } = options;
  if (events === 'forwarder' || events === 'none' || (events === 'admission' && credential === 'omit'))
    return manifestsOf(deployment, cluster, { image, nodeImage });

  // In a shell that has sourced the embedded stack's env file, kubectl and every AWS call go to
  // that stack. The manifests must then point at its webhook, and not at the one in the config.
  const isEmbedded = process.env.OUTRIGGER_SETTINGS && !options.stack;
  const settings = isEmbedded ? readSettingsFile() : deployment.settings;
  const authority = options.webhookCa ?? (isEmbedded ? process.env.OUTRIGGER_WEBHOOK_CA : undefined);
  const certificate = authority === undefined ? undefined : readCertificates(authority);
  const aws = { profile: options.profile, region: isEmbedded ? undefined : deployment.region };
  const suggestOffline = (error: unknown): never => {
    const flags = events === 'webhook' ? '--credential omit --webhook-url URL' : '--credential omit';
    if (!options.canOmitToken) throw error;
    throw new ConfigError(`${messageOf(error)}\nWith ${flags}, all but the token is printed without calling AWS.`);
  };
  const url =
    options.webhookUrl ??
    requireWebhook(settings).url ??
    requireWebhook((await findStack(options.stack ?? deployment.name, aws).catch(suggestOffline)).settings).url ??
    '';
  const baseUrl = routeOf(url, '');
  const withoutToken =
    credential === 'only'
      ? []
      : await manifestsOf(deployment, cluster, { image, nodeImage, webhookUrl: baseUrl, certificate });
  if (credential === 'omit') return withoutToken;

  const purpose = events === 'webhook' ? 'forwarder' : 'admission';
  const token = await fetchToken(settings, aws, cluster.name, purpose).catch(suggestOffline);
  options.onToken?.(baseUrl);
  return [...withoutToken, ...credentialOf(deployment, events, { url, token, certificate })];
}

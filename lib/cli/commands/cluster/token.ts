import { ConfigError } from '../../../api/errors.ts';
import type { Settings } from '../../../core/settings.ts';
import { type TokenPurpose, tokenOf, usableSecret } from '../../../events/webhook/token.ts';
import { awsError } from '../../../queue/aws-errors.ts';
import { Secrets } from '../../../secrets/secrets.ts';
import { clusterNamed, type DeploymentOptions, openDeployment } from '../../deployment/deployment.ts';
import type { AwsChoice } from '../../deployment/stack.ts';

interface TokenOptions extends DeploymentOptions {
  cluster: string;
  for: TokenPurpose;
  json?: boolean;
}

export async function token(options: TokenOptions): Promise<void> {
  const { settings, aws } = await openDeployment(options);
  const { name: cluster } = clusterNamed(settings, options.cluster);
  const token = await fetchToken(settings, aws, cluster, options.for);
  console.log(options.json ? JSON.stringify({ url: settings.webhook?.url, token }, null, 2) : token);
}

export function requireWebhook({ name, webhook }: Settings): NonNullable<Settings['webhook']> {
  if (webhook) return webhook;
  throw new ConfigError(`${name} has no webhook function. Add webhook: {} to its stage in the config, and deploy.`);
}

/** Derives a token from the current version of the cluster's secret in Secrets Manager. */
export async function fetchToken(
  settings: Settings,
  aws: AwsChoice,
  cluster: string,
  purpose: TokenPurpose,
): Promise<string> {
  const id = `${requireWebhook(settings).secretPrefix}${cluster}`;
  const secret = await new Secrets(aws).read(id, 'AWSCURRENT').catch((error: unknown) => {
    throw awsError(error, `read the secret ${id}`);
  });
  if (secret === undefined) {
    throw new ConfigError(
      `This account and region have no secret ${id}. Check --profile. A deploy makes one for the hub, and for each ` +
        'cluster whose events are webhook or admission. For another cluster, create it with 32 or more random characters.',
    );
  }
  return tokenOf(usableSecret(id, secret), cluster, purpose);
}

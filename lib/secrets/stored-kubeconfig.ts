import type { Access } from '../core/settings.ts';
import type { CredentialSource } from '../kube/auth/credentials.ts';
import { selfContainedContext } from '../kube/auth/kubeconfig.ts';
import { staticCredentials } from '../kube/auth/static-credentials.ts';
import { Secrets } from './secrets.ts';

/** One client for each region, so that 200 clusters do not make 200 clients. */
const clientsByRegion = new Map<string | undefined, Secrets>();

/**
 * Credentials from a kubeconfig in Secrets Manager. They are cached for ten minutes, because each
 * read is billed. A rotation that revokes them is still picked up at once, since a 401 makes the
 * connection reload.
 */
export function storedKubeconfigSource({
  id,
  context,
}: Extract<Access, { secret: unknown }>['secret']): CredentialSource {
  const region = id.startsWith('arn:') ? id.split(':')[3] : undefined;
  const secrets = clientsByRegion.get(region) ?? new Secrets({ region });
  clientsByRegion.set(region, secrets);
  return async () => {
    const text = await secrets.read(id);
    if (text === undefined)
      throw new Error(`the secret ${id} does not exist, or is empty. Store its kubeconfig there.`);
    return { ...staticCredentials(selfContainedContext(text, context, `The secret ${id}`)), lifeMs: 10 * 60_000 };
  };
}

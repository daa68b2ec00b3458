import type { Access } from '../core/settings.ts';
import type { CredentialSource } from '../kube/auth/credentials.ts';
import { selfContainedContext } from '../kube/auth/kubeconfig.ts';
import { staticCredentials } from '../kube/auth/static-credentials.ts';
import { Secrets } from './secrets.ts';

/** By region, so that 200 clusters do not make 200 clients. */
const readers = new Map<string | undefined, Secrets>();

/** A kubeconfig in Secrets Manager. Each read is billed, and a rotation that ends the old credentials is seen at once. */
export function storedKubeconfigSource({
  id,
  context,
}: Extract<Access, { secret: unknown }>['secret']): CredentialSource {
  const region = id.startsWith('arn:') ? id.split(':')[3] : undefined;
  const secrets = readers.get(region) ?? new Secrets({ region });
  readers.set(region, secrets);
  return async () => {
    const text = await secrets.read(id);
    if (text === undefined)
      throw new Error(`the secret ${id} does not exist, or is empty. Store its kubeconfig there.`);
    return { ...staticCredentials(selfContainedContext(text, context, `The secret ${id}`)), lifeMs: 10 * 60_000 };
  };
}

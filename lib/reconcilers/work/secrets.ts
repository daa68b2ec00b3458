// Secrets that are copied from beside the Work, so that their values stand in no spec.

import { ApiError, type Context, PermanentError, Secret } from '../../api/index.ts';
import { type ApplyContext, type ManifestInput, RECREATE, throwIfPassMustEnd } from '../../apply/index.ts';
import type { WorkSpec } from './resource.ts';

/** With that type, the target's token controller would delete the copy. */
const TOKEN = 'kubernetes.io/service-account-token';

export async function readSecretCopies(
  { secretsFrom, serviceAccountName }: WorkSpec,
  applyContext: ApplyContext,
  context: Context,
): Promise<ManifestInput[]> {
  const { namespace, cluster } = applyContext.owner;
  const copies: ManifestInput[] = [];
  for (const [index, { name, targetNamespace = namespace, targetName = name }] of secretsFrom.entries()) {
    const place = `spec.secretsFrom[${index}]`;
    const identifier = { group: '', version: 'v1', kind: 'Secret', namespace: targetNamespace, name: targetName };
    try {
      if (applyContext.target.cluster === cluster && targetNamespace === namespace && targetName === name)
        throw new PermanentError(
          'InvalidManifest',
          `${place} would be copied onto itself. Set targetNamespace or targetName.`,
        );
      const secret = await context.target({ serviceAccountName }).asAccount.get(Secret, { namespace, name });
      if (!secret) {
        const message = `${place} names the Secret ${namespace}/${name}, which does not exist on ${cluster}. Create it.`;
        throw new ApiError(message, { status: 404, reason: 'SecretMissing' });
      }
      const metadata = { namespace: targetNamespace, name: targetName, annotations: { [RECREATE]: 'true' } };
      const type = secret.type === TOKEN ? 'Opaque' : secret.type;
      const draft = { apiVersion: 'v1', kind: 'Secret', metadata, type, data: secret.data };
      copies.push({ place, identifier, draft, salt: secret.metadata.uid });
    } catch (error) {
      throwIfPassMustEnd(applyContext, error);
      copies.push({ place, identifier, error });
    }
  }
  return copies;
}

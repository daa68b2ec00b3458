// The Secrets of `spec.secretsFrom`, which are copied from the Work's own namespace so that their
// values appear in no spec.

import { ApiError, type Context, Secret } from '../../api/index.ts';
import {
  type ApplyContext,
  type ManifestInput,
  PermanentObjectError,
  RECREATE,
  throwIfPassMustEnd,
} from '../../apply/index.ts';
import type { WorkSpec } from './resource.ts';

/**
 * A copy of this type would be deleted by the target's token controller, so it is made `Opaque`.
 */
const TOKEN_TYPE = 'kubernetes.io/service-account-token';

/**
 * Reads each Secret as the Work's account, and returns the manifest of its copy, or the reason why
 * there is none.
 */
export async function readSecretCopies(
  { secretsFrom, serviceAccountName }: WorkSpec,
  applyContext: ApplyContext,
  context: Context,
): Promise<ManifestInput[]> {
  const { namespace, cluster } = applyContext.owner;
  const copies: ManifestInput[] = [];
  for (const [index, { name, targetNamespace = applyContext.namespace, targetName = name }] of secretsFrom.entries()) {
    const place = `spec.secretsFrom[${index}]`;
    const identifier = { group: '', version: 'v1', kind: 'Secret', namespace: targetNamespace, name: targetName };
    try {
      if (applyContext.target.cluster === cluster && targetNamespace === namespace && targetName === name)
        throw new PermanentObjectError(
          'InvalidManifest',
          `${place} would be copied onto itself. Set targetNamespace or targetName.`,
        );
      const secret = await context.target({ serviceAccountName }).asAccount.get(Secret, { namespace, name });
      if (!secret) {
        const message = `${place} names the Secret ${namespace}/${name}, which does not exist on ${cluster}. Create it.`;
        throw new ApiError(message, { status: 404, reason: 'SecretMissing' });
      }
      const metadata = { namespace: targetNamespace, name: targetName, annotations: { [RECREATE]: 'true' } };
      const type = secret.type === TOKEN_TYPE ? 'Opaque' : secret.type;
      const draft = { apiVersion: 'v1', kind: 'Secret', metadata, type, data: secret.data };
      copies.push({ place, identifier, draft, salt: secret.metadata.uid });
    } catch (error) {
      throwIfPassMustEnd(applyContext, error);
      copies.push({ place, identifier, error });
    }
  }
  return copies;
}

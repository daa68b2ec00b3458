// Checks the objects that a command is to deliver, with the Work reconciler's own code. Manifests that
// would fail in the cluster are refused here, where the error can name their file and line.
import { ConfigError } from '../../api/errors.ts';
import { firstOf, oneLine } from '../../api/values/text.ts';
import { describeIdentifier, type Identifier } from '../../apply/manifests/identity.ts';
import { type Manifest, readManifests } from '../../apply/manifests/manifest.ts';
import { claimsOf } from '../../apply/manifests/timing.ts';
import type { FileObject } from '../../input/objects.ts';
import type { Located } from '../../kube/yaml/read.ts';

export type ValidManifest = Extract<Manifest, { draft: object }>;

/**
 * Returns the manifests without the fields that a server sets, and with a Secret's `stringData` moved
 * into `data`. Throws one error that lists several faults. `onEach` sees every object as it is read,
 * with its default namespace filled in, and may throw to stop reading.
 */
export function checkManifests(
  objects: Iterable<Located<FileObject>>,
  defaultNamespace: string,
  onEach: (identifier: Identifier, draft: object | undefined, where: string) => void,
): Located<ValidManifest>[] {
  const valid: Located<ValidManifest>[] = [];
  const faults: string[] = [];
  const firstSeenAt = new Map<string, string>();
  for (const { value: object, where } of objects) {
    for (const value of readManifests([object], () => '')) {
      const title = oneLine(describeIdentifier(value.identifier));
      const identifier = { ...value.identifier, namespace: value.identifier.namespace || defaultNamespace };
      // Hooks with the same `generateName` each get a name of their own.
      const claims = value.draft?.metadata.name ? claimsOf(identifier, value.hook) : [];
      const earlier = claims.map((claim) => firstSeenAt.get(claim)).find(Boolean);
      if (value.error) faults.push(`${where}: ${title}: ${oneLine(value.error.message.replaceAll('\n', '; '))}`);
      else if (earlier) faults.push(`${where}: ${title} is already at ${earlier}. Remove one of them.`);
      else {
        for (const claim of claims) firstSeenAt.set(claim, where);
        valid.push({ value, where });
      }
      onEach(identifier, earlier ? undefined : value.draft, where);
    }
  }
  if (faults.length > 0) throw new ConfigError(firstOf(faults, 10));
  return valid;
}

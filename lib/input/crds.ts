import { ConfigError } from '../api/errors.ts';
import { CustomResourceDefinition } from '../api/kinds.ts';
import type { Draft } from '../api/object.ts';
import type { Located, Warn } from '../kube/yaml/read.ts';
import { readFiles } from './files.ts';
import { objectsIn } from './objects.ts';

export type CrdManifest = Draft<NonNullable<typeof CustomResourceDefinition.body>>;

/**
 * The CRDs in files and folders. Other objects are passed over, since an operator's CRDs often come
 * in one file with the rest of its installation. It is an error if there is no CRD at all.
 */
export async function readCrds(paths: readonly string[], warn: Warn): Promise<Located<CrdManifest>[]> {
  const objects = objectsIn(await readFiles(paths, { recursive: true, warn }), warn);
  const crds = [...objects].filter(({ value }) => value.kind === CustomResourceDefinition.kind);
  if (crds.length === 0) {
    throw new ConfigError(
      `There is no CustomResourceDefinition in ${paths.join(', ')}. For a chart, use: helm template --include-crds`,
    );
  }
  const outdated = crds.find(({ value }) => value.apiVersion !== CustomResourceDefinition.apiVersion);
  if (outdated) {
    throw new ConfigError(
      `${outdated.where}: this CRD is ${outdated.value.apiVersion}, which Kubernetes no longer serves. ` +
        `Get the one for ${CustomResourceDefinition.apiVersion}.`,
    );
  }
  return crds as unknown as Located<CrdManifest>[];
}

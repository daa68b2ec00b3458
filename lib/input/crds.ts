import { ConfigError } from '../api/errors.ts';
import { CustomResourceDefinition } from '../api/kinds.ts';
import type { Draft } from '../api/object.ts';
import type { Located, Warn } from '../kube/yaml/read.ts';
import type { InputFile } from './files.ts';
import { objectsIn } from './objects.ts';

export type CrdManifest = Draft<NonNullable<typeof CustomResourceDefinition.body>>;

/**
 * The CRDs in some files. Other objects are passed over, since an operator's CRDs often come
 * in one file with the rest of its installation. It is an error if there is no CRD at all.
 */
export function crdsIn(files: readonly InputFile[], warn: Warn): Located<CrdManifest>[] {
  const crds = [...objectsIn(files, warn)].filter(({ value }) => value.kind === CustomResourceDefinition.kind);
  if (crds.length === 0) {
    const where = files.length === 1 ? files[0]?.name : 'the files';
    throw new ConfigError(
      `There is no CustomResourceDefinition in ${where}. For a chart, use: helm template --include-crds`,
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

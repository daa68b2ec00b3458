import { isDeepStrictEqual } from 'node:util';
import { ConfigError, isStatus, messageOf } from '../../api/errors.ts';
import type { Draft, Live } from '../../api/object.ts';
import { toApplyYaml } from '../../kube/client/apply-yaml.ts';
import { objectPath } from '../../kube/client/paths.ts';
import type { Cluster } from '../../kube/cluster.ts';

export interface AppliedObject {
  /** Such as `ClusterRole outrigger-sweep`. */
  object: string;
  change: 'created' | 'changed' | 'unchanged';
}

/**
 * kubectl's own. An installation that began with `outrigger manifests | kubectl apply --server-side`
 * then has no conflicts with this, and loses the fields that a release has dropped.
 */
const FIELD_MANAGER = 'kubectl';

/** Applies the objects in order, and yields what each apply changed, or with `dryRun` would change. */
export async function* applyObjects(
  cluster: Cluster,
  objects: readonly Draft[],
  { dryRun, force, signal }: { dryRun: boolean; force: boolean; signal: AbortSignal },
): AsyncGenerator<AppliedObject> {
  const kube = cluster.client({ signal });
  for (const draft of objects) {
    const object = `${draft.kind} ${draft.metadata.name}`;
    const kind = await kube.discover(String(draft.apiVersion), String(draft.kind));
    if (!kind) throw new ConfigError(`It does not serve ${draft.apiVersion}, which the ${object} needs.`);
    const before = await kube.get(kind, draft.metadata);
    try {
      const after = await cluster.connection.json<Live>({
        method: 'PATCH',
        path: objectPath(kind, draft.metadata),
        query: { fieldManager: FIELD_MANAGER, force: String(force), dryRun: dryRun ? 'All' : undefined },
        headers: { 'content-type': 'application/apply-patch+yaml' },
        body: draft,
        encode: toApplyYaml,
        signal,
      });
      const isSame = before && isDeepStrictEqual(contentOf(before), contentOf(after));
      yield { object, change: !before ? 'created' : isSame ? 'unchanged' : 'changed' };
    } catch (error) {
      // A dry run has not created the namespace.
      if (dryRun && isStatus(error, 404) && error.details?.kind === 'namespaces') {
        yield { object, change: 'created' };
        continue;
      }
      const advice = isStatus(error, 409)
        ? '\nSomebody else has set those fields. To overwrite them, add --force.'
        : '';
      throw new ConfigError(`${object}: ${messageOf(error)}${advice}`);
    }
  }
}

/** What an apply can change. Controllers write the rest at any moment. */
function contentOf({ metadata: { labels, annotations }, status: _, ...body }: Live): object {
  return { labels, annotations, ...body };
}

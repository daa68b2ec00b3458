// From manifests to the list that a pass works through: each object named in full, and in the order of applying.
import { PermanentError } from '../../api/errors.ts';
import { digest } from '../../api/key.ts';
import type { Draft, Kind } from '../../api/object.ts';
import { toJson } from '../../api/values/json.ts';
import { type ApplyContext, throwIfPassMustEnd } from '../context.ts';
import { valueAt } from '../paths.ts';
import { groupKindOf, type Identifier, identityOf, kindDefinedBy } from './identity.ts';
import { inApplyOrder } from './order.ts';

/** A manifest, or a Secret to copy. */
export interface ManifestInput {
  place: string;
  identifier: Identifier;
  draft?: (Draft & { apiVersion: string }) | undefined;
  error?: unknown;
  /** In place of `draft`, for a manifest that the first release accepted, and that has this error since. */
  tolerated?: (Draft & { apiVersion: string }) | undefined;
  /** Mixed into its hash, so that the hash of a Secret gives no way to guess its values. */
  salt?: string;
}

export interface DesiredObject {
  identifier: Identifier;
  draft: Draft & { apiVersion: string };
  /** Undefined if the cluster did not serve it when the pass began. */
  kind: Kind | undefined;
  hash: string;
  /** Its hash as the first release had it, with large integers rounded. */
  roundedHash: string;
  /** Whether one of the manifests is an autoscaler for it. */
  autoscaled: boolean;
  /** Why it is refused, unless this very manifest was applied before. */
  refusal?: unknown;
  error?: undefined;
}

export type PlannedObject = DesiredObject | { identifier: Identifier; error: NonNullable<unknown> };

export function hashOf(...parts: unknown[]): string {
  return digest(toJson(parts)).slice(0, 16);
}

/** Whether the object is an autoscaler for that workload, if they are in one namespace. KEDA's may omit the kind. */
export function isAutoscalerFor(object: unknown, { kind, name }: Identifier): boolean {
  const target = (field: string): unknown => valueAt(object, ['spec', 'scaleTargetRef', field]);
  return target('name') === name && (target('kind') ?? 'Deployment') === kind;
}

export async function planObjects(context: ApplyContext, sources: readonly ManifestInput[]): Promise<PlannedObject[]> {
  const scopes = new Map(
    sources.map(({ draft }) => [draft && kindDefinedBy(draft), valueAt(draft, ['spec', 'scope'])]),
  );
  const kinds = new Map<string, Promise<Kind | undefined>>();
  const places = new Map<string, string>();
  const items: PlannedObject[] = [];
  const autoscalers = sources.filter(({ draft }) => valueAt(draft, ['spec', 'scaleTargetRef']));
  for (const { place, tolerated, draft = tolerated, error, salt, identifier: written } of sources) {
    let identifier = written;
    try {
      if (!draft) throw error;
      const name = `${draft.apiVersion}/${written.kind}`;
      if (!kinds.has(name)) kinds.set(name, context.target.asController.discover(draft.apiVersion, written.kind));
      const kind = await kinds.get(name);
      const namespaced = kind?.namespaced ?? scopes.get(groupKindOf(written)) !== 'Cluster';
      identifier = { ...written, namespace: namespaced ? written.namespace || context.owner.namespace : '' };
      const first = places.get(identityOf(identifier));
      if (first) throw new PermanentError('DuplicateManifest', `${place} repeats ${first}. Remove one.`);
      places.set(identityOf(identifier), place);
      const placed = { ...draft, metadata: { ...draft.metadata, namespace: identifier.namespace || undefined } };
      const autoscaled = autoscalers.some(
        (each) =>
          (each.identifier.namespace || context.owner.namespace) === identifier.namespace &&
          isAutoscalerFor(each.draft, identifier),
      );
      const [hash, text] = [hashOf(draft, salt), toJson(draft)];
      const roundedHash = /\d{16}/.test(text) ? hashOf(JSON.parse(text), salt) : hash;
      items.push({ identifier, kind, draft: placed, hash, roundedHash, autoscaled, refusal: error });
    } catch (caught) {
      throwIfPassMustEnd(context, caught);
      items.push({ identifier, error: caught as Error });
    }
  }
  return inApplyOrder(items, ({ identifier }) => identifier);
}

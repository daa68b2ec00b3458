// Turns manifests into the list that a pass works through, with each object's kind, namespace and
// hash resolved, and in the order of applying.

import { digest } from '../../api/key.ts';
import type { Draft, Kind } from '../../api/object.ts';
import { toJson } from '../../api/values/json.ts';
import { type ApplyContext, throwIfPassMustEnd } from '../context.ts';
import { PermanentObjectError } from '../errors.ts';
import { valueAt } from '../paths.ts';
import { RequestCache } from '../request-cache.ts';
import { groupKindOf, type Identifier, kindDefinedBy } from './identity.ts';
import { inApplyOrder } from './order.ts';
import { claimsOf, type Hook } from './timing.ts';

/** A manifest, or a Secret to copy. */
export interface ManifestInput {
  /** Where it stands in the spec, for messages. */
  place: string;
  identifier: Identifier;
  draft?: (Draft & { apiVersion: string }) | undefined;
  error?: unknown;
  /** @default 0 */
  wave?: number;
  hook?: Hook | undefined;
  /** For a Secret whose values come from elsewhere: its manifest without them, to hash in its place. */
  hashed?: Draft;
  /** Mixed into its hash, so that the hash of a Secret gives no way to guess its values. */
  salt?: string;
}

/** A valid manifest, resolved against the target cluster. */
export interface DesiredObject {
  identifier: Identifier;
  draft: Draft & { apiVersion: string };
  /** Undefined if the cluster did not serve the kind when the pass began. */
  kind: Kind | undefined;
  hash: string;
  /** The hash as the first release computed it, with large integers rounded. */
  roundedHash: string;
  /** Whether one of the manifests is an autoscaler for it. */
  autoscaled: boolean;
  wave: number;
  hook?: Hook | undefined;
  error?: undefined;
}

/** An object to apply, or the reason why its manifest cannot be applied. */
export type PlannedObject = DesiredObject | { identifier: Identifier; wave: number; error: NonNullable<unknown> };

/**
 * These hashes are stored on objects and in status. Computing them differently would make every
 * manifest look changed.
 */
export function hashOf(...parts: unknown[]): string {
  return digest(toJson(parts)).slice(0, 16);
}

/**
 * Whether `object` is an autoscaler for that workload, provided that they are in one namespace. A
 * KEDA ScaledObject may omit the target's kind.
 */
export function isAutoscalerFor(object: unknown, { kind, name }: Identifier): boolean {
  const target = (field: string): unknown => valueAt(object, ['spec', 'scaleTargetRef', field]);
  return target('name') === name && (target('kind') ?? 'Deployment') === kind;
}

/**
 * Makes one discovery call for each kind. An input that cannot be used stays in the list, with its
 * error, unless it is a hook: that error is thrown.
 */
export async function planObjects(context: ApplyContext, inputs: readonly ManifestInput[]): Promise<PlannedObject[]> {
  const scopes = new Map(inputs.map(({ draft }) => [draft && kindDefinedBy(draft), valueAt(draft, ['spec', 'scope'])]));
  const kinds = new RequestCache();
  const places = new Map<string, string>();
  const objects: PlannedObject[] = [];
  const autoscalers = inputs.filter(({ draft }) => valueAt(draft, ['spec', 'scaleTargetRef']));
  for (const { place, draft, hashed = draft, error, salt, wave = 0, hook, identifier: written } of inputs) {
    let identifier = written;
    try {
      if (!draft) throw error;
      const kind = await kinds.get(`${draft.apiVersion}/${written.kind}`, () =>
        context.target.asController.discover(draft.apiVersion, written.kind),
      );
      // For a kind that is not served yet, a CRD among the manifests may say what its scope will
      // be.
      const namespaced = kind?.namespaced ?? scopes.get(groupKindOf(written)) !== 'Cluster';
      identifier = { ...written, namespace: namespaced ? written.namespace || context.namespace : '' };
      const claims = claimsOf(identifier, hook);
      const first = claims.map((claim) => places.get(claim)).find(Boolean);
      if (first) throw new PermanentObjectError('DuplicateManifest', `${place} repeats ${first}. Remove one.`);
      for (const claim of claims) places.set(claim, place);
      const placed = { ...draft, metadata: { ...draft.metadata, namespace: identifier.namespace || undefined } };
      const autoscaled = autoscalers.some(
        (each) =>
          (each.identifier.namespace || context.namespace) === identifier.namespace &&
          isAutoscalerFor(each.draft, identifier),
      );
      const hash = hashOf(hashed, salt);
      const text = toJson(hashed);
      const roundedHash = /\d{16}/.test(text) ? hashOf(JSON.parse(text), salt) : hash;
      objects.push({ identifier, kind, draft: placed, hash, roundedHash, autoscaled, wave, hook });
    } catch (caught) {
      throwIfPassMustEnd(context, caught);
      // The other objects may depend on a hook, and so must not be applied without it.
      if (hook) throw caught;
      objects.push({ identifier, wave, error: caught as Error });
    }
  }
  return inApplyOrder(objects, ({ identifier }) => identifier).sort((a, b) => a.wave - b.wave);
}

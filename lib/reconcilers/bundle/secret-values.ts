// A Secret's values never enter a Bundle. Its manifest there has none, and names an immutable Secret
// beside the Bundle that holds them. That one is only ever read and deleted as a tenant's account.
import { identify, isSecret } from '../../apply/index.ts';

/** On a Secret's manifest: the name of the Secret that holds its values. */
export const VALUES_FROM = 'outrigger.dev/values-from';
/** The type of a Secret that holds values. No other is read for a manifest, or deleted with a Bundle. */
export const VALUES_TYPE = 'outrigger.dev/values';
/** On a Secret that holds values: the one Bundle that refers to it. */
export const BUNDLE_ANNOTATION = 'outrigger.dev/bundle';

/** Undefined for any other manifest than that of a Secret whose values are kept apart. */
export function valuesNameOf(manifest: unknown): string | undefined {
  const raw = (manifest ?? {}) as { metadata?: { annotations?: Record<string, unknown> } };
  const name = raw.metadata?.annotations?.[VALUES_FROM];
  return typeof name === 'string' && isSecret(identify(raw)) ? name : undefined;
}

// Reads a Bundle, and trusts nothing that it says about itself. Pure.
import { createHash } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import { fromJson, PermanentError } from '../../api/index.ts';
import type { BundleSpec } from './resource.ts';

export function bundleNameOf(compressed: Uint8Array): string {
  return `sha256-${createHash('sha256').update(compressed).digest('hex')}`;
}

/** The manifests of a Bundle. Throws `PermanentError` unless it is what its name and its spec declare. */
export function unpackBundle(name: string, { size, objects, data }: BundleSpec): unknown[] {
  const refuse = (problem: string): never => {
    throw new PermanentError(
      'InvalidBundle',
      `The Bundle ${name} ${problem}. Delete it, and apply the output of \`outrigger bind\` again, unedited.`,
    );
  };
  const compressed = Buffer.from(data, 'base64');
  if (bundleNameOf(compressed) !== name) refuse('does not match the digest in its name');
  let manifests: unknown;
  try {
    manifests = fromJson(gunzipSync(compressed, { maxOutputLength: size }).toString());
  } catch (error) {
    const isTooLarge = (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE';
    refuse(isTooLarge ? `unpacks to more than the ${size} bytes that it declares` : 'is not compressed JSON');
  }
  if (Array.isArray(manifests) && manifests.length === objects) return manifests;
  return refuse(`does not hold the ${objects} manifests that it declares`);
}

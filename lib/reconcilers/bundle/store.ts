// Fetches Bundles for the Works that refer to them. A Bundle never changes, so a function's instance
// keeps what it has unpacked, and the Works of a fleet share one copy.
import { counted, firstOf, type Kube, PermanentError } from '../../api/index.ts';
import { tooLargeError } from '../../apply/index.ts';
import { unpackBundle } from './format.ts';
import { Bundle, CONTENT_BYTE_LIMIT } from './resource.ts';

/** Content that is expected to arrive, as when a binding is applied ahead of its Bundles. */
export class MissingContentError extends Error {
  override readonly name = 'MissingContentError';
  readonly reason = 'WaitingForBundles';

  /** `missing` are titles, such as `Bundle sha256-…`. */
  constructor(namespace: string, missing: readonly string[]) {
    super(
      `It waits for ${counted(missing.length, 'object')} in the namespace "${namespace}". ` +
        `Apply all that \`outrigger bind\` printed.\n${firstOf(missing)}`,
    );
  }
}

export interface UnpackedBundle {
  name: string;
  size: number;
  /** Shared, and so never to be mutated. */
  manifests: readonly unknown[];
}

/**
 * By uid, the least recently used first. A uid is only ever learnt by listing the Work's own
 * namespace, so no tenant can reach another's Bundle through this.
 */
const cache = new Map<string, { size: number; unpacked: Promise<UnpackedBundle> }>();

/** A selector can name only one object. For more Bundles than this, one list of the namespace is cheaper. */
const MAX_LISTED_BY_NAME = 16;

/** The uid of each named Bundle. Throws `MissingContentError` unless they all exist. */
export async function findBundles(kube: Kube, namespace: string, names: readonly string[]): Promise<string[]> {
  if (names.length === 0) return [];
  if (!(await kube.discover(Bundle.apiVersion, Bundle.kind))) {
    throw new PermanentError(
      'BundlesNotInstalled',
      "This cluster has no Bundle CRD. If the config lists builtIns, add 'bundle'. Then deploy, and apply `outrigger manifests`.",
    );
  }
  const distinct = [...new Set(names)];
  const fieldSelectors =
    distinct.length > MAX_LISTED_BY_NAME ? [undefined] : distinct.map((name) => `metadata.name=${name}`);
  const lists = fieldSelectors.map((fieldSelector) =>
    (kube as Required<Kube>).listMetadata(Bundle, { namespace, fieldSelector }),
  );
  const present = (await Promise.all(lists)).flat();
  const uids = new Map(present.map(({ name, uid }) => [name, uid]));
  const missing = distinct.filter((name) => !uids.has(name)).map((name) => `Bundle ${name}`);
  if (missing.length > 0) throw new MissingContentError(namespace, missing);
  return names.map((name) => uids.get(name) as string);
}

/** Stops as soon as the Bundles pass the limit together. */
export async function loadBundles(kube: Kube, namespace: string, names: readonly string[]): Promise<UnpackedBundle[]> {
  const uids = await findBundles(kube, namespace, names);
  const loaded: UnpackedBundle[] = [];
  let room = CONTENT_BYTE_LIMIT;
  const requireRoom = (size: number): void => {
    if (size > room) throw tooLargeError(`Its Bundles unpack to more than ${CONTENT_BYTE_LIMIT / 1e6} MB.`);
  };
  for (const [index, name] of names.entries()) {
    const fetchAndUnpack = async (): Promise<UnpackedBundle> => {
      const spec = (await kube.get(Bundle, { namespace, name }))?.spec;
      if (!spec) throw new MissingContentError(namespace, [`Bundle ${name}`]);
      requireRoom(spec.size);
      return { name, size: spec.size, manifests: unpackBundle(name, spec) };
    };
    const bundle = await cached(uids[index] as string, fetchAndUnpack);
    requireRoom(bundle.size);
    room -= bundle.size;
    loaded.push(bundle);
  }
  return loaded;
}

async function cached(uid: string, load: () => Promise<UnpackedBundle>): Promise<UnpackedBundle> {
  const known = cache.get(uid);
  const entry = known ?? { size: 0, unpacked: load() };
  cache.delete(uid);
  cache.set(uid, entry);
  try {
    entry.size = (await entry.unpacked).size;
  } catch (error) {
    if (cache.get(uid) === entry) cache.delete(uid);
    // Another Work's failure, such as its deadline, need not be ours.
    if (known) return cached(uid, load);
    throw error;
  }
  let total = [...cache.values()].reduce((sum, { size }) => sum + size, 0);
  for (const [oldest, { size }] of cache) {
    if (total <= CONTENT_BYTE_LIMIT) break;
    cache.delete(oldest);
    total -= size;
  }
  return entry.unpacked;
}

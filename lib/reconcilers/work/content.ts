// A Work's content: the manifests of its Bundles and its spec, filled in and patched for its cluster,
// with the values of its Secrets. A fault in any of this is thrown, before anything is written.
import pMap from 'p-map';
import { type Context, type Draft, PermanentError, Secret } from '../../api/index.ts';
import {
  applyPatches,
  checkPackedRoom,
  checkRoom,
  describeIdentifier,
  hashOf,
  type Manifest,
  type ManifestInput,
  type PlacedManifest,
  readManifest,
  tooLargeError,
  unpackLists,
} from '../../apply/index.ts';
import { CONTENT_OBJECT_LIMIT } from '../bundle/resource.ts';
import { VALUES_FROM, VALUES_TYPE, valuesNameOf } from '../bundle/secret-values.ts';
import { loadBundles, MissingContentError } from '../bundle/store.ts';
import { WorkLedger } from './ledger.ts';
import type { WorkObject, WorkSpec } from './resource.ts';
import { substitute } from './substitute.ts';

export interface WorkContent {
  manifests: Manifest[];
  /**
   * Changes exactly when what the cluster is to hold does. It does not depend on the order of the
   * manifests, on how they are divided into Bundles, or on any uid.
   */
  hash: string;
}

type ContentContext = Pick<Context, 'kube' | 'key'>;

/** Leaves a Job's name short enough for the label that its pods get. */
const GENERATED_PREFIX_LIMIT = 55;

/** The namespace of the objects whose manifests name none. */
export function defaultNamespaceOf(spec: WorkSpec, { key }: ContentContext): string {
  return spec.targetNamespace ?? key.namespace;
}

/** The manifests as they were written, before `variables` and `patches`. */
export async function loadManifests(
  spec: WorkSpec,
  { kube, key }: ContentContext,
): Promise<{ bundled: PlacedManifest[]; inline: PlacedManifest[] }> {
  const bundles = await loadBundles(kube, key.namespace, spec.bundles ?? []);
  const bundled = bundles.flatMap(({ name, manifests }) =>
    unpackLists(manifests, (index) => `Bundle ${name.slice(0, 19)}…[${index}]`),
  );
  const inline = unpackLists(spec.manifests);
  const count = bundled.length + inline.length;
  if (bundles.length > 0 && count > CONTENT_OBJECT_LIMIT)
    throw tooLargeError(`It has ${count} objects, and may have ${CONTENT_OBJECT_LIMIT}.`);
  return { bundled, inline };
}

/** Inline manifests are not filled in, since a binding has done that before it wrote them. */
export function tailor(
  { bundled, inline }: Awaited<ReturnType<typeof loadManifests>>,
  spec: WorkSpec,
  context: ContentContext,
): PlacedManifest[] {
  const { variables, cluster: name = context.key.cluster, patches = [] } = spec;
  const filled = variables ? substitute(bundled, { name, variables }) : bundled;
  return applyPatches([...filled, ...inline], patches, defaultNamespaceOf(spec, context));
}

/** Throws `MissingContentError` while a Bundle has not arrived. */
export async function readContent(spec: WorkSpec, context: ContentContext): Promise<WorkContent> {
  const manifests = tailor(await loadManifests(spec, context), spec, context).map(readManifest);
  const hashes = manifests.map(({ draft, identifier }) => hashOf(draft ?? identifier)).sort();
  const hash = hashOf(hashes, defaultNamespaceOf(spec, context));
  return { hash, manifests: manifests.map((manifest) => withGeneratedName(manifest, hash)) };
}

/** Whether it has no manifest that would ever be applied. */
export function isEmptyContent({ manifests }: WorkContent): boolean {
  return manifests.every((manifest) => !manifest.error && manifest.hook?.triggers.length === 0);
}

/** Throws if the Work's status would have no room to track this content. */
export function checkRoomFor(work: WorkObject, { manifests }: WorkContent): void {
  (work.spec.bundles?.length ? checkPackedRoom : checkRoom)(
    WorkLedger.specBytesOf(work),
    manifests.map(({ identifier }) => identifier),
  );
}

/** One broken manifest does not stop the others, unless it is a hook, on which they may depend. */
export function refuseBrokenHooks({ manifests }: WorkContent): void {
  for (const manifest of manifests) {
    if (!manifest.error || !manifest.isHook) continue;
    const message = `Nothing is applied, since the hook ${describeIdentifier(manifest.identifier)} cannot run: ${manifest.error.message}`;
    throw new PermanentError(manifest.error.reason, message);
  }
}

/**
 * Gives each Secret the values that are kept beside its Bundle, read as the Work's account. This comes
 * after patching, so that no patch can move a value to where it would be shown, or test a guess.
 */
export async function withSecretValues(
  manifests: readonly Manifest[],
  { serviceAccountName }: WorkSpec,
  context: Context,
): Promise<ManifestInput[]> {
  const { namespace } = context.key;
  const missing: string[] = [];
  const fill = async (manifest: Manifest): Promise<ManifestInput> => {
    const name = valuesNameOf(manifest.draft);
    if (!manifest.draft || name === undefined) return manifest;
    const source = await context.target({ serviceAccountName }).asAccount.get(Secret, { namespace, name });
    if (source?.type !== VALUES_TYPE) missing.push(`Secret ${name}`);
    const { metadata, data } = manifest.draft;
    const { [VALUES_FROM]: _, ...annotations } = metadata.annotations ?? {};
    const draft = {
      ...manifest.draft,
      metadata: { ...metadata, annotations },
      data: { ...source?.data, ...(data as object) },
    };
    // The source is immutable, so its name stands for its values, and no hash has to cover them.
    return { ...manifest, draft, hashed: manifest.draft };
  };
  const inputs = await pMap(manifests, fill, { concurrency: 4 });
  if (missing.length > 0) throw new MissingContentError(namespace, missing.sort());
  return inputs;
}

/**
 * The server would choose another name each time, and a hook that was created just before a crash
 * could not be found again. So the name is derived from the content.
 */
function withGeneratedName(manifest: Manifest, hash: string): Manifest {
  if (!manifest.draft || manifest.draft.metadata.name) return manifest;
  const name = manifest.identifier.name.slice(0, GENERATED_PREFIX_LIMIT) + hashOf(hash, manifest.draft).slice(0, 8);
  const draft: Draft & { apiVersion: string } = { ...manifest.draft, metadata: { ...manifest.draft.metadata, name } };
  return { ...manifest, draft, identifier: { ...manifest.identifier, name } };
}

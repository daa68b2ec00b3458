import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, isStatus, PermanentError } from '../core/errors.ts';
import { marked } from '../core/key.ts';
import type { Draft, Kind, Live } from '../core/object.ts';
import { claim } from './claim.ts';
import { type Health, healthOf } from './health.ts';
import { definedBy, groupKindOf, type Identifier, identityOf, isBuiltIn } from './identity.ts';
import { type Manifest, readManifest } from './manifest.ts';
import { inStages } from './order.ts';
import { namespaceState, type Site, terminatingError, throwIfGeneral } from './site.ts';

/** What became of one manifest. A `PermanentError` will not go away until the manifest changes. */
export type Applied = { identifier: Identifier } & (
  | { health: Health; error?: undefined }
  | { health?: undefined; error: unknown }
);

interface Planned {
  identifier: Identifier;
  kind: Kind;
  draft: Draft;
  live: Live | undefined;
}

/** For a CRD that we have just applied to be served. */
const ESTABLISH_MS = 10_000;

/**
 * Applies manifests by server-side apply, in dependency order. One that fails does not stop the others.
 * `remember` is given each object before it can exist, so that a crash cannot lose it. It is not given one that the
 * account may not even read, since that could then never be proved gone.
 */
export async function applyAll(
  site: Site,
  raw: readonly Record<string, unknown>[],
  remember: (identifiers: Identifier[]) => Promise<void>,
): Promise<Applied[]> {
  const results: Applied[] = [];
  const seen = new Map<string, number>();
  const awaited = { kinds: new Set<string>(), until: 0 };
  const fail = async (identifier: Identifier, error: unknown): Promise<void> => {
    throwIfGeneral(site, error);
    results.push({ identifier, error: await explained(site, identifier, error) });
  };

  for (const stage of inStages(raw.map(readManifest), ({ identifier }) => identifier)) {
    const planned: Planned[] = [];
    for (const manifest of stage) {
      let { identifier } = manifest;
      try {
        if (manifest.error) throw manifest.error;
        const kind = await kindOf(site, manifest.draft.apiVersion, manifest, awaited);
        identifier = { ...identifier, namespace: kind.namespaced ? identifier.namespace || site.owner.namespace : '' };
        const first = seen.get(identityOf(identifier));
        if (first !== undefined) {
          throw new PermanentError(
            'DuplicateManifest',
            `spec.manifests[${manifest.index}] repeats spec.manifests[${first}]. Remove one.`,
          );
        }
        seen.set(identityOf(identifier), manifest.index);
        const metadata = marked(
          { ...manifest.draft.metadata, namespace: identifier.namespace || undefined },
          site.owner,
        );
        const draft = { ...manifest.draft, metadata };
        planned.push({ identifier, kind, draft, live: await claim(site, kind, draft) });
      } catch (error) {
        await fail(identifier, error);
      }
    }

    await remember(planned.map(({ identifier }) => identifier));
    for (const plan of planned) {
      try {
        const live = await write(site, plan);
        results.push({ identifier: plan.identifier, health: healthOf(live) });
        const defined = definedBy(live);
        if (defined) awaited.kinds.add(defined);
      } catch (error) {
        await fail(plan.identifier, error);
      }
    }
    awaited.until = Date.now() + ESTABLISH_MS;
  }
  return results;
}

async function kindOf(
  { target, signal }: Site,
  apiVersion: string,
  { identifier }: Manifest,
  awaited: { kinds: Set<string>; until: number },
): Promise<Kind> {
  const coming = (): boolean => awaited.kinds.has(groupKindOf(identifier)) && Date.now() < awaited.until;
  for (;;) {
    const kind = await target.asController.discover(apiVersion, identifier.kind).catch((error: unknown) => {
      if (isStatus(error, 404) && coming()) return undefined;
      throw error;
    });
    if (kind) return kind;
    if (!coming()) {
      const message = `${target.cluster} does not serve ${identifier.kind} at ${apiVersion}. Install its CRD, or correct the manifest.`;
      throw new ApiError(message, { status: 404, reason: 'UnknownKind' });
    }
    await sleep(100, undefined, { signal });
  }
}

/** Writes only over the object that was claimed. If another has taken its name since, that one is claimed in turn. */
async function write(site: Site, { kind, draft, live }: Planned): Promise<Live> {
  const over = (claimed: Live | undefined): Promise<Live> =>
    site.target.asAccount.apply(
      kind,
      { ...draft, metadata: { ...draft.metadata, uid: claimed?.metadata.uid } },
      { createOnly: !claimed },
    );
  try {
    return await over(live);
  } catch (error) {
    const replaced =
      isStatus(error, 409) ||
      (isStatus(error, 422) && error.details?.causes?.some(({ field }) => field === 'metadata.uid'));
    if (!replaced) throw error;
    return over(await claim(site, kind, draft));
  }
}

/** A refusal in a namespace is often the namespace's fault, and an invalid manifest is not worth a retry. */
async function explained(site: Site, identifier: Identifier, error: unknown): Promise<unknown> {
  const { namespace } = identifier;
  if (isStatus(error, 400, 413, 422)) {
    // With no change on our side, a CRD may be upgraded, a policy lifted, or a port or an address freed.
    const mayPass =
      !isBuiltIn(identifier) || error.reason === 'AdmissionDenied' || error.message.includes('already allocated');
    return mayPass ? error : new PermanentError('InvalidManifest', error.message);
  }
  if (!namespace || !isStatus(error, 403, 404) || error.reason === 'UnknownKind') return error;
  const state = await namespaceState(site, namespace);
  if (state === 'active') return error;
  if (state === 'terminating') return terminatingError(namespace);
  const message = `namespace "${namespace}" does not exist on ${site.target.cluster}. Create it, or add it to the manifests.`;
  return new ApiError(message, { status: 404, reason: 'NamespaceMissing' });
}

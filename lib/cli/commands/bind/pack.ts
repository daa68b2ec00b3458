// Packs manifests into Bundles, and sets the values of Secrets apart. Pure: the same manifests give the
// same bytes on every machine.
import { createHmac, scryptSync } from 'node:crypto';
import { gzipSync } from 'fflate';
import * as z from 'zod';
import { ConfigError } from '../../../api/errors.ts';
import type { Draft } from '../../../api/object.ts';
import { toJson } from '../../../api/values/json.ts';
import { oneLine } from '../../../api/values/text.ts';
import { describeIdentifier, isCrd, isSecret } from '../../../apply/manifests/identity.ts';
import { withSortedKeys, withValue } from '../../../apply/paths.ts';
import { bundleNameOf } from '../../../reconcilers/bundle/format.ts';
import { ACCOUNT_ANNOTATION, Bundle, type BundleSpec, DATA_LIMIT } from '../../../reconcilers/bundle/resource.ts';
import {
  BUNDLE_ANNOTATION,
  VALUES_FROM,
  VALUES_TYPE,
  valuesNameOf,
} from '../../../reconcilers/bundle/secret-values.ts';
import type { ValidManifest } from '../../input/manifests.ts';

/** A Bundle is split beyond these sizes, so that no single request or unpacking takes much memory. */
const TARGET_BYTES = 8_000_000;
const TARGET_DATA = 1_000_000;
const MAX_SECRET_BYTES = 1024 * 1024;
/** One guess takes 128 MiB of memory, and some tenths of a second. */
const SCRYPT = { N: 2 ** 17, r: 8, p: 1, maxmem: 256 * 1024 * 1024 };

export interface PackOptions {
  /** The binding's name. */
  name: string;
  namespace?: string | undefined;
  serviceAccount?: string | undefined;
  /** Without it, nobody can test a guess at a Secret's values against the names. */
  secretKey?: string | undefined;
}

export interface PackedContent {
  bundles: Draft<{ spec: BundleSpec }>[];
  secrets: Draft[];
}

interface Piece {
  manifest: Pick<ValidManifest, 'identifier' | 'draft'>;
  json: string;
}

/**
 * CRDs get Bundles of their own, because they are most of a chart and seldom change. So its versions
 * and variants share them. So do Secrets, which makes each set of values belong to a single Bundle.
 */
export function pack(manifests: readonly ValidManifest[], options: PackOptions): PackedContent {
  const { namespace, serviceAccount } = options;
  const {
    crds = [],
    secrets = [],
    rest = [],
  } = Object.groupBy(manifests, (manifest) => {
    if (isCrd(manifest.identifier)) return 'crds';
    return hasValues(manifest) ? 'secrets' : 'rest';
  });
  const apart = setValuesApart(secrets, options);
  const valuesByName = new Map(apart.map(({ name, data }) => [name, data]));
  const packed: PackedContent = { bundles: [], secrets: [] };
  for (const group of [crds, apart, rest]) {
    const pieces = group.map((manifest) => ({ manifest, json: toJson(withSortedKeys(manifest.draft)) }));
    for (const { name, spec, held } of pieces.length > 0 ? split(pieces) : []) {
      const names = held
        .flatMap(({ manifest }) => valuesNameOf(manifest.draft) ?? [])
        .filter((each) => valuesByName.has(each));
      const annotations = names.length > 0 && serviceAccount ? { [ACCOUNT_ANNOTATION]: serviceAccount } : undefined;
      packed.bundles.push({
        apiVersion: Bundle.apiVersion,
        kind: Bundle.kind,
        metadata: { name, namespace, annotations },
        spec,
      } as Draft<{ spec: BundleSpec }>);
      for (const each of names) {
        const metadata = { name: each, namespace, annotations: { [BUNDLE_ANNOTATION]: name } };
        packed.secrets.push({
          apiVersion: 'v1',
          kind: 'Secret',
          metadata,
          type: VALUES_TYPE,
          immutable: true,
          data: valuesByName.get(each),
        });
      }
    }
  }
  return packed;
}

export function hasValues({ identifier, draft }: Pick<ValidManifest, 'identifier' | 'draft'>): boolean {
  return isSecret(identifier) && Object.values(draft.data ?? {}).some(Boolean);
}

/**
 * The Secrets' manifests without their values, each with the name of the Secret that is to hold those.
 *
 * That Secret is immutable, so its name has to change with its values, and the same input has to give
 * the same name. A plain digest would let whoever sees the name test guesses at a password. So the
 * name comes from scrypt, over the user's key and the values of all the Secrets together.
 */
function setValuesApart(
  secrets: readonly ValidManifest[],
  { name: binding, secretKey = '' }: PackOptions,
): (Piece['manifest'] & { name: string; data: unknown })[] {
  if (secrets.length === 0) return [];
  for (const secret of secrets) checkValues(secret);
  const everything = toJson([secretKey, withSortedKeys(secrets.map(({ draft }) => draft))]);
  const key = scryptSync(everything, `${VALUES_TYPE}/${binding}`, 32, SCRYPT);
  const prefix = binding.slice(0, 200).replace(/[-.]+$/, '');
  return secrets.map(({ identifier, draft }, index) => {
    const name = `${prefix}-values-${createHmac('sha256', key).update(String(index)).digest('hex').slice(0, 20)}`;
    const stub = withValue({ ...draft, data: {} }, ['metadata', 'annotations', VALUES_FROM], name);
    return { identifier, draft: stub, name, data: withSortedKeys(draft.data) };
  });
}

/** The hub would refuse these too, but only after it had taken the binding. */
function checkValues({ identifier, draft }: ValidManifest): void {
  const entries = Object.entries(draft.data as Record<string, string>);
  const refuse = (problem: string): never => {
    throw new ConfigError(oneLine(`${describeIdentifier(identifier)}: ${problem}`));
  };
  for (const [key, value] of entries) {
    if (!z.base64().safeParse(value).success) refuse(`data.${key} is not base64. Put plain text under stringData.`);
  }
  const bytes = entries.reduce((sum, [, value]) => sum + Buffer.byteLength(value, 'base64'), 0);
  if (bytes > MAX_SECRET_BYTES) refuse('it holds more than the 1 MiB that a Secret may. Split it.');
}

/** Compresses with fflate, because the output of Node's own zlib differs from one processor to another. */
function split(pieces: readonly Piece[]): { name: string; spec: BundleSpec; held: readonly Piece[] }[] {
  const text = Buffer.from(`[${pieces.map(({ json }) => json).join(',')}]`);
  const [only, another] = pieces;
  const compressed = text.length <= TARGET_BYTES || !another ? Buffer.from(gzipSync(text, { mtime: 0 })) : undefined;
  const data = compressed?.toString('base64') ?? '';
  if (compressed && data.length <= (another ? TARGET_DATA : DATA_LIMIT))
    return [
      { name: bundleNameOf(compressed), spec: { objects: pieces.length, size: text.length, data }, held: pieces },
    ];
  if (only && !another) {
    throw new ConfigError(
      oneLine(`${describeIdentifier(only.manifest.identifier)} is larger than a cluster can store. Split it.`),
    );
  }
  const parts = Math.max(Math.ceil(compressed ? data.length / TARGET_DATA : text.length / TARGET_BYTES), 2);
  const length = Math.ceil(pieces.length / parts);
  return [...Map.groupBy(pieces, (_, index) => Math.floor(index / length)).values()].flatMap(split);
}

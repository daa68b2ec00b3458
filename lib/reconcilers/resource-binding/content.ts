// "Content" is the part of a Work's spec that decides what is written to its cluster, and as which
// account. The rest are settings, which only say whether to write and how to judge the result. A
// revision is a change of content, and only content waits at gates. Pure.
import { createHash } from 'node:crypto';
import { toJson } from '../../api/index.ts';
import { withSortedKeys } from '../../apply/index.ts';
import type { WorkSpec, WorkTemplate } from '../work/resource.ts';

/** With `applyStrategy.type`. A field that is added to Work is content unless it is listed here. */
const SETTINGS = ['suspend', 'timeout', 'checkInterval', 'health', 'allowEmpty', 'deletionPolicy', 'dependsOn'];

/** A spec may take a megabyte, and one roll-up asks for its hash several times. */
const contentHashes = new WeakMap<WorkTemplate, string>();
/** The cluster for which each manifest was first hashed, and its text once another cluster has shared it. */
const seenManifests = new WeakMap<object, { cluster: string | undefined; text?: string }>();

/**
 * The digest of the content as JSON with sorted keys. Works store these hashes, so computing them
 * differently would make every cluster forget where it was ready.
 */
export function contentHashOf(spec: WorkSpec): string {
  const known = contentHashes.get(spec);
  if (known) return known;
  const { type, ...applyStrategy } = spec.applyStrategy;
  const fields = Object.entries(withSortedKeys({ ...fieldsOf(spec, false), applyStrategy, manifests: [] }) as object);
  const hash = createHash('sha256');
  for (const [index, [name, value]] of fields.filter(([, each]) => each !== undefined).entries()) {
    hash.update(`${index === 0 ? '{' : ','}"${name}":${name === 'manifests' ? '[' : toJson(value)}`);
    if (name !== 'manifests') continue;
    for (const [place, manifest] of spec.manifests.entries())
      hash.update(place === 0 ? '' : ',').update(textOf(manifest, spec.cluster));
    hash.update(']');
  }
  const result = hash.update('}').digest('hex').slice(0, 16);
  contentHashes.set(spec, result);
  return result;
}

/**
 * A fleet's Works share most manifests in memory, so those are written out once. The text of one that
 * is filled in for a single cluster is not kept, or memory would grow with the fleet.
 */
function textOf(manifest: object, cluster: string | undefined): string {
  const seen = seenManifests.get(manifest);
  const text = seen?.text ?? toJson(withSortedKeys(manifest));
  if (!seen) seenManifests.set(manifest, { cluster });
  else if (seen.cluster !== cluster) seen.text = text;
  return text;
}

/** The settings of `spec`, with the content of `source`. */
export function withContentOf<Spec extends WorkTemplate>(spec: Spec, source: Spec): Spec {
  const applyStrategy = { ...source.applyStrategy, type: spec.applyStrategy.type };
  return { ...fieldsOf(spec, true), ...fieldsOf(source, false), applyStrategy } as Spec;
}

function fieldsOf(spec: WorkTemplate, areSettings: boolean): object {
  return Object.fromEntries(Object.entries(spec).filter(([name]) => SETTINGS.includes(name) === areSettings));
}

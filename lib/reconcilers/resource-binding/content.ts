// "Content" is the part of a Work's spec that decides what is written to its cluster, and as which
// account. The rest are settings, which only say whether to write and how to judge the result. A
// revision is a change of content, and only content waits at gates. Pure.
import { digest, toJson } from '../../api/index.ts';
import { withSortedKeys } from '../../apply/index.ts';
import type { WorkSpec, WorkTemplate } from '../work/resource.ts';

/** With `applyStrategy.type`. A field that is added to Work is content unless it is listed here. */
const SETTINGS = ['suspend', 'timeout', 'checkInterval', 'health', 'allowEmpty', 'deletionPolicy', 'dependsOn'];

/** A spec may take a megabyte, and one roll-up asks for its hash several times. */
const contentHashes = new WeakMap<WorkTemplate, string>();
/** The Works of a fleet share their manifests in memory, so each is written out only once. */
const manifestTexts = new WeakMap<object, string>();

/** Whether a Work with this spec writes nothing to its cluster. */
export function writesNothing({ suspend, applyStrategy }: WorkTemplate): boolean {
  return suspend || applyStrategy.type === 'ReportDiff';
}

/** Works store these hashes, so computing them differently would make every cluster forget where it was ready. */
export function contentHashOf(spec: WorkSpec): string {
  return cached(contentHashes, spec, () => {
    const { type, ...applyStrategy } = spec.applyStrategy;
    const fields = withSortedKeys({ ...fieldsOf(spec, false), applyStrategy, manifests: 0 }) as object;
    const manifests = spec.manifests.map((each) => cached(manifestTexts, each, () => toJson(withSortedKeys(each))));
    const texts = Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => `"${name}":${name === 'manifests' ? `[${manifests}]` : toJson(value)}`);
    return digest(`{${texts}}`).slice(0, 16);
  });
}

/** The settings of `spec`, with the content of `source`. */
export function withContentOf<Spec extends WorkTemplate>(spec: Spec, source: Spec): Spec {
  const applyStrategy = { ...source.applyStrategy, type: spec.applyStrategy.type };
  return { ...fieldsOf(spec, true), ...fieldsOf(source, false), applyStrategy } as Spec;
}

function fieldsOf(spec: WorkTemplate, areSettings: boolean): object {
  return Object.fromEntries(Object.entries(spec).filter(([name]) => SETTINGS.includes(name) === areSettings));
}

function cached<Key extends object>(cache: WeakMap<Key, string>, key: Key, compute: () => string): string {
  const value = cache.get(key) ?? compute();
  cache.set(key, value);
  return value;
}

// Label selectors as kubectl spells them, and the variants of a chart that `--values-for` calls for.
import { InvalidArgumentError } from 'commander';
import {
  LABEL_KEY,
  LABEL_VALUE,
  type LabelRequirement,
  type LabelSelector,
  matchesLabels,
  requirementsOf,
} from '../../../api/values/labels.ts';
import { clusterNames, UsageError } from '../../arguments.ts';

/** Each variant is rendered twice, and is stored. */
const VARIANT_LIMIT = 64;

/** Some clusters, as an entry of `spec.overrides` names them. With both fields, those that match both. */
export interface ClusterMatch {
  clusters?: string[];
  clusterSelector?: LabelSelector;
}

export interface ClusterValues extends ClusterMatch {
  file: string;
}

export interface ChartVariant extends ClusterMatch {
  files: string[];
}

export function parseSelector(text: string): LabelSelector {
  // A comma within parentheses separates values, and any other separates terms.
  const terms = text.trim() ? text.split(/,(?![^()]*\))/) : [];
  return selectorOf(terms.map((term) => parseTerm(term.trim())));
}

/** A selector has no colon, so the file's name may. One without an operator is a list of clusters. */
export function parseClusterValues(text: string): ClusterValues {
  const [, which, file] = /^([^:]+):(.+)$/s.exec(text) ?? [];
  if (!which?.trim() || !file)
    throw new InvalidArgumentError('Write it like tier=prod:prod.yaml, or edge-1:edge.yaml.');
  return /[=!(]/.test(which)
    ? { clusterSelector: parseSelector(which), file }
    : { clusters: clusterNames(which), file };
}

/**
 * A cluster gets the values of every entry that it matches, in their order. Its labels are not known
 * here, so there is a variant for each set of entries that a cluster could match. The larger sets come
 * last, since the last override that matches wins.
 */
export function variantsOf(entries: readonly ClusterValues[]): ChartVariant[] {
  const textOf = ({ clusters, clusterSelector }: ClusterMatch): string => JSON.stringify([clusters, clusterSelector]);
  const groups = [...Map.groupBy(entries, textOf).values()];
  const sets: ClusterValues[][] = [[]];
  for (const group of groups) {
    sets.push(...sets.map((set) => [...set, ...group]).filter((set) => canMatch(intersect(set))));
    if (sets.length > VARIANT_LIMIT + 1) {
      throw new UsageError(
        `--values-for makes over ${VARIANT_LIMIT} variants, one for each combination that a cluster could match. ` +
          'Choose the clusters by one label, or use overrides for small differences.',
      );
    }
  }
  return sets
    .slice(1)
    .sort((a, b) => a.length - b.length)
    .map((set) => ({ ...intersect(set), files: entries.filter((each) => set.includes(each)).map(({ file }) => file) }));
}

function parseTerm(term: string): LabelRequirement {
  const match = /^(!?)\s*([^\s=!(]+)\s*(?:(==?|!=)\s*(\S*)|\s(in|notin)\s*\((.+)\))?$/.exec(term);
  const [, not, key = '', sign, value, word, list] = match ?? [];
  const values = (list?.split(',') ?? (sign ? [value ?? ''] : [])).map((each) => each.trim());
  if (!LABEL_KEY.test(key) || (not && values.length > 0) || !values.every((each) => LABEL_VALUE.test(each))) {
    throw new InvalidArgumentError('Write it like tier=app, tier!=edge or "region in (eu,us)", with commas between.');
  }
  if (values.length === 0) return { key, operator: not ? 'DoesNotExist' : 'Exists' };
  return { key, operator: sign === '!=' || word === 'notin' ? 'NotIn' : 'In', values };
}

function selectorOf(requirements: readonly LabelRequirement[]): LabelSelector {
  const matchLabels = new Map<string, string>();
  const matchExpressions = requirements.filter(({ key, operator, values: [value, ...more] = [] }) => {
    const isPlain = operator === 'In' && value !== undefined && more.length === 0;
    if (!isPlain || (matchLabels.get(key) ?? value) !== value) return true;
    matchLabels.set(key, value);
    return false;
  });
  return {
    ...(matchLabels.size > 0 && { matchLabels: Object.fromEntries(matchLabels) }),
    ...(matchExpressions.length > 0 && { matchExpressions }),
  };
}

function intersect(matches: readonly ClusterMatch[]): ClusterMatch {
  const [names, ...otherNames] = matches.flatMap(({ clusters }) => (clusters ? [clusters] : []));
  const requirements = matches.flatMap(({ clusterSelector = {} }) => requirementsOf(clusterSelector));
  return {
    ...(names && { clusters: names.filter((name) => otherNames.every((others) => others.includes(name))) }),
    ...(requirements.length > 0 && { clusterSelector: selectorOf(requirements) }),
  };
}

/** Each key must be able to be absent, to have one of the values named, or to have some other. */
function canMatch({ clusters, clusterSelector = {} }: ClusterMatch): boolean {
  const byKey = [...Map.groupBy(requirementsOf(clusterSelector), ({ key }) => key)];
  const isSatisfiable = ([key, matchExpressions]: (typeof byKey)[number]): boolean => {
    const values = ['some other value', ...matchExpressions.flatMap(({ values = [] }) => values)];
    return [{}, ...values.map((value) => ({ [key]: value }))].some((labels) =>
      matchesLabels({ matchExpressions }, labels),
    );
  };
  return clusters?.length !== 0 && byKey.every(isSatisfiable);
}

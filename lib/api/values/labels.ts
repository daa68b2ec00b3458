// Label selectors, as Kubernetes defines them.

export interface LabelRequirement {
  key: string;
  operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
  values?: readonly string[] | undefined;
}

/** Every requirement must hold, so an empty selector selects everything. */
export interface LabelSelector {
  matchLabels?: Readonly<Record<string, string>> | undefined;
  matchExpressions?: readonly LabelRequirement[] | undefined;
}

/** A selector, or just its `matchLabels`, as in a Service. */
export type Labels = Readonly<Record<string, string>> | LabelSelector;

const NAME = '[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?';
/** The key of a label or of an annotation. */
export const LABEL_KEY: RegExp = new RegExp(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${NAME}$`);
export const LABEL_VALUE: RegExp = new RegExp(`^(${NAME})?$`);

export function toLabelSelector(labels: Labels): LabelSelector {
  const isSelector = Object.entries(labels).every(
    ([field, value]) => ['matchLabels', 'matchExpressions'].includes(field) && typeof value !== 'string',
  );
  return isSelector ? labels : { matchLabels: labels as Record<string, string> };
}

export function matchesLabels(selector: LabelSelector, labels: Readonly<Record<string, string>> = {}): boolean {
  return requirementsOf(selector).every(({ key, operator, values = [] }) => {
    const exists = Object.hasOwn(labels, key);
    const listed = exists && values.includes(labels[key] as string);
    return { In: listed, NotIn: !listed, Exists: exists, DoesNotExist: !exists }[operator];
  });
}

/** The selector as a list or a watch takes it, or undefined if it selects everything. */
export function selectorText(selector: LabelSelector = {}): string | undefined {
  const terms = requirementsOf(selector).map(({ key, operator, values = [] }) => {
    if (operator === 'Exists' || operator === 'DoesNotExist') return operator === 'Exists' ? key : `!${key}`;
    if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values[0]}`;
    return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
  });
  return terms.join(',') || undefined;
}

export function requirementsOf({ matchLabels, matchExpressions }: LabelSelector): LabelRequirement[] {
  return [
    ...Object.entries(matchLabels ?? {}).map(([key, value]) => ({ key, operator: 'In' as const, values: [value] })),
    ...(matchExpressions ?? []),
  ];
}

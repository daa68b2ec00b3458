// What `defineReconciler` and `defineController` share: their common options, with the defaults and
// the checks. A project's TypeScript runs without being type-checked, so mistakes that a compiler
// would catch are checked here too.
import type { AwsEventRule } from './aws-events.ts';
import { ConfigError } from './errors.ts';
import { API_VERSION, DNS_LABEL, type Kind } from './object.ts';
import type { WatchFor } from './watch.ts';

/** A rule of a ClusterRole. */
export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

export type Awaitable<T> = T | Promise<T>;

/** `Reconciled` is the type of the object that is reconciled. */
export interface CommonOptions<Reconciled> {
  /** The kinds that `context.children` may write. @default [] */
  owns?: readonly Kind<unknown>[];
  /**
   * Lets children be where an owner reference cannot follow. With `cluster` they may be
   * cluster-scoped, or in any namespace. With `fleet`, those of an object in the hub may also be in
   * another cluster. An object gets a finalizer for each cluster in which it has such children.
   *
   * Children are written with the reconciler's rights, so never let a tenant's spec say where they go.
   * @default children are in the object's namespace, or anywhere in its cluster if it has none
   */
  reach?: 'cluster' | 'fleet';
  /**
   * Kinds that the reconciler writes by other means than `children`. A change to an object whose
   * metadata was made with `marked` has its owner reconciled. This grants no rights: add those with
   * `rules`.
   * @default []
   */
  tracks?: readonly Kind<unknown>[];
  /**
   * Related kinds whose changes cause a reconcile. The reconciler may read them with `context.kube`.
   * @default []
   * @example watches: [{ kind: ConfigMap, reference: (site) => site.spec.configMapName }]
   */
  watches?: readonly WatchFor<Reconciled>[];
  /**
   * EventBridge rules whose events cause reconciles. This grants no rights in AWS: add those with
   * `overrides` in the config.
   * @default []
   */
  awsEvents?: readonly AwsEventRule<Reconciled>[];
  /**
   * More rights for `context.kube`, as rules of the reconciler's ClusterRole.
   * @default []
   * @example rules: [{ apiGroups: [''], resources: ['nodes'], verbs: ['list'] }]
   */
  rules?: readonly Rule[];
  /** Whether it may use `context.target`. @default false */
  impersonates?: boolean;
  /**
   * Whether an integer beyond 2^53 is read as a `bigint`, in the object and in all else that comes
   * from a cluster. Without this it is rounded to a `number`. Requests to a cluster take a `bigint`
   * either way.
   * @default false
   */
  exactIntegers?: boolean;
}

type WithDefault = 'owns' | 'tracks' | 'watches' | 'rules' | 'impersonates';

/** The common options, with their defaults filled in. */
export type CommonFields<Reconciled> = CommonOptions<Reconciled> &
  Required<Pick<CommonOptions<Reconciled>, WithDefault>> & { name: string };

/** Leaves room for the deployment's name and a suffix within the 80 characters of a queue's name. */
const NAME_LIMIT = 40;

export const COMMON_OPTIONS: readonly string[] = [
  ...['name', 'reconcile', 'finalize', 'owns', 'reach', 'tracks', 'watches', 'rules'],
  ...['awsEvents', 'impersonates', 'exactIntegers'],
];

const WATCH_METHODS = ['label', 'annotation', 'reference', 'selector'];

/** Throws a `ConfigError` that begins with `title` if the options cannot work for objects of `kind`. */
export function checkCommonOptions<Reconciled>(
  title: string,
  kind: Kind<unknown>,
  options: CommonOptions<Reconciled> & { name: string; reconcile: unknown },
): Required<Pick<CommonOptions<Reconciled>, WithDefault>> {
  const { name, reach, owns = [], tracks = [], watches = [], rules = [], impersonates = false } = options;
  const { awsEvents = [] } = options;
  const refuse = (problem: string): never => {
    throw new ConfigError(`${title}: ${problem}`);
  };
  if (typeof name !== 'string' || !DNS_LABEL.test(name) || name.length > NAME_LIMIT) {
    refuse(`set name to at most ${NAME_LIMIT} lower-case letters, digits and dashes.`);
  }
  if (typeof options.reconcile !== 'function') refuse('it needs a function named reconcile.');
  if (![undefined, 'cluster', 'fleet'].includes(reach)) refuse("reach must be 'cluster' or 'fleet'.");
  for (const [option, list] of Object.entries({ owns, tracks, watches, rules, awsEvents })) {
    if (!Array.isArray(list)) refuse(`${option} must be a list. Put it in square brackets.`);
  }
  for (const [option, kinds] of Object.entries({ owns, tracks })) {
    for (const [index, each] of kinds.entries()) requireKind(each, `${title}: ${option}[${index}]`);
  }

  const clusterWide = kind.namespaced && !reach && owns.find((owned) => !owned.namespaced);
  if (clusterWide) refuse(`a namespaced object cannot own a ${clusterWide.kind}, unless you set reach: 'cluster'.`);
  for (const [index, watch] of watches.entries()) {
    requireKind(watch?.kind, `${title}: watches[${index}].kind`);
    if (!WATCH_METHODS.some((method) => method in watch)) {
      refuse(`watches[${index}] needs one of: ${WATCH_METHODS.join(', ')}.`);
    }
    if ('label' in watch && kind.namespaced && !watch.kind.namespaced) {
      refuse(
        `a ${watch.kind.kind} has no namespace, and a label cannot name one. ` +
          'Watch it by an annotation that holds NAMESPACE/NAME, by reference, or by selector.',
      );
    }
  }
  for (const [index, rule] of awsEvents.entries()) {
    const unknown = rule?.pattern ? unknownOptionIn(rule, ['pattern', 'eventBus', 'matches']) : 'it needs a pattern.';
    if (unknown) refuse(`awsEvents[${index}]: ${unknown}`);
    if (!['function', 'undefined'].includes(typeof rule.matches))
      refuse(`awsEvents[${index}].matches must be a function.`);
  }
  return { owns, tracks, watches, rules, impersonates };
}

/** Throws a `ConfigError` that begins with `title` unless the value is a `Kind`. */
export function requireKind(value: unknown, title: string): asserts value is Kind<unknown> {
  const { apiVersion = '', kind, plural, namespaced } = (value ?? {}) as Partial<Kind>;
  if (API_VERSION.test(apiVersion) && kind && plural && typeof namespaced === 'boolean') return;
  throw new ConfigError(
    `${title} is not a kind. Import one from outrigger-k8s, write one with \`outrigger import\`, ` +
      'or give an object with apiVersion, kind, plural and namespaced.',
  );
}

/** A sentence for the first option that is not among the known ones, if there is such an option. */
export function unknownOptionIn(options: object, known: readonly string[]): string | undefined {
  const unknown = Object.keys(options).find((option) => !known.includes(option));
  return unknown && `there is no option "${unknown}". The options are: ${known.toSorted().join(', ')}.`;
}

// A controller reconciles a kind that is not its own: a built-in one, or somebody else's CRD. It has
// no status to write, so the runtime keeps its retries in a ControllerFailure instead.
import type { Context } from './context.ts';
import { ConfigError } from './errors.ts';
import type { Kind, Live } from './object.ts';
import {
  type Awaitable,
  COMMON_OPTIONS,
  type CommonFields,
  type CommonOptions,
  checkCommonOptions,
  requireKind,
  unknownOptionIn,
} from './options.ts';
import type { Outcome } from './outcome.ts';
import type { Reconciler } from './reconciler.ts';
import {
  LABEL_KEY,
  LABEL_VALUE,
  type LabelSelector,
  type Labels,
  requirementsOf,
  toLabelSelector,
} from './values/labels.ts';

/** A controller's context has no `saveStatus`, since the object's status belongs to others. */
export type ControllerContext = Omit<Context, 'saveStatus'>;

/** Which objects a controller reconciles. With both fields, an object must satisfy both. */
export interface Selection<Selector = LabelSelector> {
  /** The API server filters by these, so prefer them for a kind with many objects. */
  labels?: Selector | undefined;
  /** The key of an annotation that the object must have, with any value. */
  annotation?: string | undefined;
}

export interface ControllerOptions<Body> extends CommonOptions<Live<Body>> {
  /** The name of its queues, its function and its role: at most 40 lower-case letters, digits and dashes. */
  name: string;
  /** @default every object of the kind */
  select?: Selection<Labels>;
  /**
   * Whether a change to status causes a reconcile. It always does for a kind that has no
   * `metadata.generation`, such as ConfigMap, Namespace and Service.
   * @default false
   */
  wakeOnStatus?: boolean;
  /**
   * Makes the world match the object. It must be safe to repeat: it may run any number of times for
   * one change, and may be stopped at any line.
   */
  reconcile(object: Live<Body>, context: ControllerContext): Awaitable<Outcome<never>>;
  /**
   * Cleans up when the object is deleted, or is no longer selected. A finalizer is added before the
   * first reconcile, and removed once this returns nothing or `ready()`. Any failure here is
   * retried, even `failedForGood`.
   * @default no finalizer is added
   */
  finalize?(object: Live<Body>, context: ControllerContext): Awaitable<Outcome<never>> | Awaitable<void>;
}

/** A controller with its defaults filled in, as returned by `defineController`. */
export interface Controller<Body = unknown>
  extends CommonFields<Live<Body>>,
    Pick<ControllerOptions<Body>, 'reconcile' | 'finalize'> {
  /** The kind that it reconciles. */
  resource: Kind<Body>;
  select: Selection;
  wakeOnStatus: boolean;
}

/** What a function runs: the reconciler of a resource, or a controller. */
export type AnyReconciler = Reconciler | Controller;

export function isController(reconciler: AnyReconciler): reconciler is Controller {
  return 'wakeOnStatus' in reconciler && !('sharesStatus' in reconciler);
}

/**
 * Defines a controller for a kind that exists already. Make it the default export of its file. No
 * CRD is installed for the kind, and the runtime writes nothing to its objects but finalizers.
 * @example
 * export default defineController(Namespace, {
 *   name: 'teams',
 *   select: { labels: { tenant: 'yes' } },
 *   owns: [ResourceQuota],
 *   async reconcile({ metadata: { name } }, { children }) {
 *     await children.apply(ResourceQuota, { namespace: name, name: 'team', spec: { hard: { pods: '50' } } });
 *     return ready();
 *   },
 * });
 */
export function defineController<Body>(kind: Kind<Body>, options: NoInfer<ControllerOptions<Body>>): Controller<Body> {
  requireKind(kind, 'The first argument of defineController()');
  const title = options?.name ? `Controller "${options.name}"` : `The controller of ${kind.kind}`;
  const { select = {}, wakeOnStatus = false } = options ?? {};
  const selection = { labels: select.labels && toLabelSelector(select.labels), annotation: select.annotation };
  const problem =
    unknownOptionIn(options ?? {}, [...COMMON_OPTIONS, 'select', 'wakeOnStatus']) ??
    problemWithSelection(select, selection);
  if (problem) throw new ConfigError(`${title}: ${problem}`);
  const defaults = checkCommonOptions(title, kind, options ?? {});
  return { ...options, ...defaults, resource: kind, select: selection, wakeOnStatus };
}

/** A mistake here must not pass for an empty selection, which would select every object of the kind. */
function problemWithSelection(given: Selection<Labels>, { labels = {}, annotation }: Selection): string | undefined {
  const example = "select must be like { labels: { tenant: 'yes' } } or { annotation: 'example.com/reload' }.";
  const isWellFormed =
    typeof given === 'object' &&
    !unknownOptionIn(given, ['labels', 'annotation']) &&
    (!('labels' in given) || (typeof given.labels === 'object' && given.labels && !Array.isArray(given.labels))) &&
    (!('annotation' in given) || (typeof annotation === 'string' && LABEL_KEY.test(annotation)));
  if (!isWellFormed) return example;
  const invalid = requirementsOf(labels).find(({ key, operator, values = [] }) => {
    const takesValues = { In: true, NotIn: true, Exists: false, DoesNotExist: false }[operator];
    const areValid =
      Array.isArray(values) && values.every((value) => typeof value === 'string' && LABEL_VALUE.test(value));
    return !LABEL_KEY.test(key ?? '') || !areValid || takesValues !== values.length > 0;
  });
  return (
    invalid && `select.labels has an invalid requirement for ${JSON.stringify(invalid.key)}. Values must be strings.`
  );
}

import type { Context } from './context.ts';
import { ConfigError } from './errors.ts';
import { DNS_LABEL, type Kind } from './object.ts';
import type { Outcome } from './outcome.ts';
import type { Instance, Resource } from './resource.ts';
import type { Watch } from './watch.ts';

/** A rule of a ClusterRole. */
export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

type Awaitable<T> = T | Promise<T>;

export interface ReconcilerOptions<Spec, Status> {
  /**
   * The name of its queues, its function and its role: at most 40 lower-case letters, digits and
   * dashes.
   * @default the kind in kebab case, such as `resource-binding`
   */
  name?: string;
  /** The kinds that `context.children` may write. They must be namespaced. @default [] */
  owns?: readonly Kind<unknown>[];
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
  watches?: readonly Watch<Spec, Status>[];
  /**
   * Whether others write the object's status too. If they do so during a reconcile, it runs again
   * on the fresh object. Without this, its status fields are merged over theirs.
   * @default false
   */
  sharesStatus?: boolean;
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
  /**
   * Makes the world match the object. It must be safe to repeat: it may run any number of times for
   * one change, and may be stopped at any line.
   */
  reconcile(object: Instance<Spec, Status>, context: Context<Status>): Awaitable<Outcome<Status>>;
  /**
   * Cleans up when the object is deleted. A finalizer is added before the first reconcile, and
   * removed once this returns nothing or `ready()`. Any failure here is retried, even
   * `failedForGood`.
   * @default no finalizer is added
   */
  finalize?(object: Instance<Spec, Status>, context: Context<Status>): Awaitable<Outcome<Status>> | Awaitable<void>;
}

/** A reconciler with its defaults filled in, as returned by `defineReconciler`. */
export interface Reconciler<Spec = unknown, Status = unknown>
  extends Required<Omit<ReconcilerOptions<Spec, Status>, 'finalize' | 'exactIntegers'>>,
    Pick<ReconcilerOptions<Spec, Status>, 'finalize' | 'exactIntegers'> {
  resource: Resource<Spec, Status>;
}

/** Leaves room for the deployment's name and a suffix within the 80 characters of a queue's name. */
const NAME_LIMIT = 40;

/**
 * Defines the reconciler of a resource. Make it the default export of its file.
 * @example
 * export default defineReconciler(Site, {
 *   owns: [ConfigMap],
 *   async reconcile(site, { children }) {
 *     await children.apply(ConfigMap, { name: site.metadata.name, data: { 'index.html': site.spec.html } });
 *     return ready({ bytes: site.spec.html.length });
 *   },
 * });
 */
export function defineReconciler<Spec, Status>(
  resource: Resource<Spec, Status>,
  options: NoInfer<ReconcilerOptions<Spec, Status>>,
): Reconciler<Spec, Status> {
  const { owns = [], tracks = [], watches = [], rules = [], impersonates = false, sharesStatus = false } = options;
  const name = options.name ?? resource.kind.replace(/([a-z0-9])([A-Z])/g, '$1-$2').toLowerCase();
  if (!DNS_LABEL.test(name) || name.length > NAME_LIMIT) {
    throw new ConfigError(
      `Reconciler "${name}": set name to at most ${NAME_LIMIT} lower-case letters, digits and dashes.`,
    );
  }
  const clusterWide = owns.find((kind) => !kind.namespaced);
  if (clusterWide) {
    throw new ConfigError(
      `Reconciler "${name}": a namespaced object cannot own a ${clusterWide.kind}. ` +
        'List it under tracks, write it with context.kube, and delete it in finalize.',
    );
  }
  const unnamespacedByLabel = watches.find((watch) => 'label' in watch && !watch.kind.namespaced);
  if (unnamespacedByLabel) {
    throw new ConfigError(
      `Reconciler "${name}": a ${unnamespacedByLabel.kind.kind} has no namespace, and a label cannot name one. ` +
        'Watch it by an annotation that holds NAMESPACE/NAME, or by reference.',
    );
  }
  return { ...options, name, resource, owns, tracks, watches, rules, impersonates, sharesStatus };
}

/** The field manager of a reconciler's writes. */
export function fieldManagerOf({ name }: { name: string }): string {
  return `outrigger-${name}`;
}

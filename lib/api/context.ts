import type { AlarmReader } from './alarms.ts';
import type { HealthRule } from './health-rule.ts';
import type { Key } from './key.ts';
import type { Account, Kube } from './kube.ts';
import type { Kind, Live } from './object.ts';

/** Where a child is. Any other place than the default needs the reconciler's `reach`. */
export interface ChildRef {
  name: string;
  /** @default the reconciled object's. If that has none, a namespaced child must name one. */
  namespace?: string | undefined;
  /** @default the reconciled object's */
  cluster?: string | undefined;
}

/** A child to write: where it is, its labels and annotations, and the fields of its kind. */
export type Child<Body> = Body &
  ChildRef & {
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };

/**
 * The objects that the reconciled object owns, of the kinds in `owns`. They have it reconciled when
 * they change, and are deleted with it, or when a controller no longer selects it. An object that it
 * did not create is never adopted, returned or deleted.
 * @example
 * for (const name of site.spec.pages) await children.apply(ConfigMap, { name, data: { title: name } });
 * await children.prune();
 */
export interface Children {
  /**
   * Creates or updates a child by server-side apply. Throws if the name belongs to somebody else's
   * object.
   */
  apply<Body>(kind: Kind<Body>, child: Child<NoInfer<Body>>): Promise<Live<Body>>;
  /** The child of that name. It is undefined if there is no such object, or if it is not a child. */
  get<Body>(kind: Kind<Body>, child: string | ChildRef): Promise<Live<Body> | undefined>;
  /** The children of that kind in one cluster, which is by default the reconciled object's. */
  list<Body>(kind: Kind<Body>, where?: Pick<ChildRef, 'cluster'>): Promise<Live<Body>[]>;
  /** Does nothing if there is no such child. */
  delete(kind: Kind<unknown>, child: string | ChildRef): Promise<void>;
  /**
   * Deletes every child, in any cluster, that this reconcile has not applied or fetched with `get`.
   * Call it last.
   */
  prune(): Promise<void>;
}

/** An object of a kind in `owns` or `tracks` that was created, changed or deleted. */
export interface ChangedChild {
  /** Such as `configmaps` or `deployments.apps`. */
  resource: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  name: string;
}

export interface ChildChanges {
  /** They may be in any cluster. There are none if the object became ready before the check that it had waited for. */
  changed: readonly ChangedChild[];
  /** The resources whose changes are reported: those in `owns` and `tracks`, as the config has set them. */
  watched: readonly string[];
}

/** One of the deployment's clusters, with the labels and variables that the config gives it. */
export interface FleetCluster {
  name: string;
  labels: Readonly<Record<string, string>>;
  variables: Readonly<Record<string, string>>;
}

/** The deployment's clusters, as its config gives them. */
export interface Fleet {
  /** The name of the hub, which is the only cluster whose objects may act on other clusters. */
  hub: string;
  clusters: readonly FleetCluster[];
}

/** A cluster in which to act on behalf of a spec, as returned by `context.target`. */
export interface Target {
  cluster: string;
  account: Account;
  /** A client that impersonates the service account. Use it for everything that the spec chooses. */
  asAccount: Kube;
  /** A client with the reconciler's own rights, for what must be read even if the account may not. */
  asController: Kube;
}

/** The argument of `context.target`. */
export interface TargetChoice {
  serviceAccountName: string;
  cluster?: string | undefined;
  namespace?: string | undefined;
}

/** A Kubernetes Event, as `kubectl describe` shows it. */
export interface KubeEvent {
  /** @default 'Normal' */
  type?: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/** Structured logging. Each line carries the object's key. */
export type Log = Record<
  'debug' | 'info' | 'warn' | 'error',
  (message: string, fields?: Record<string, unknown>) => void
>;

/**
 * What a reconcile works with. Every call to a cluster ends when `signal` aborts.
 *
 * A reconcile is interrupted if `target` finds its cluster paused, or if `saveStatus` finds that
 * the object has changed. That call throws. Whatever the reconciler then returns is ignored, and
 * the object is reconciled again. Its clients keep working, so that `finally` blocks can clean up.
 */
export interface Context<Status = unknown> {
  /** Which object this is, and in which cluster. */
  readonly key: Key;
  /** The number of this attempt: 1, plus the failed attempts at this generation. */
  readonly attempt: number;
  /**
   * Aborts shortly before Lambda's deadline. Pass it to your own I/O. The reconcile is run again
   * soon after.
   */
  readonly signal: AbortSignal;
  readonly children: Children;
  /**
   * Set if this reconcile is only for changes to some children. A reconciler with many may then leave
   * the others unread. It is a hint: a change to the object itself, a check, a retry or a sweep comes
   * without it, and must look at everything.
   */
  readonly childChanges?: ChildChanges | undefined;
  /** The object's own cluster, with the reconciler's rights. Add to them with `rules`. */
  readonly kube: Kube;
  readonly log: Log;
  readonly fleet: Fleet;
  /**
   * The config's `health` rules. The runtime always sets this; a context that a test makes by hand
   * need not.
   */
  readonly healthRules?: readonly HealthRule[];
  /** For the gates of a ResourceBinding, and of no use to other reconcilers. Set if the config has `rolloutAlarms`. */
  readonly alarms?: AlarmReader | undefined;
  /**
   * Like `Date.now()`, but never earlier than the timer that caused this reconcile. A test can move
   * it.
   */
  now(): number;
  /** How long until `signal` aborts. */
  remainingMs(): number;
  /**
   * Reaches a cluster with the reconciler's own rights, as `kube` does the object's. Needs
   * `reach: 'fleet'`, and only an object in the hub may name another cluster than its own.
   * @example const nodes = await context.target({ cluster: 'edge-1' }).asController.list(Node);
   */
  target(choice: { cluster: string; serviceAccountName?: never }): Pick<Target, 'cluster' | 'asController'>;
  /**
   * Acts as a service account of the object's namespace. Needs `impersonates: true`.
   * `cluster` is by default the object's own, and only an object in the hub may name another.
   * A cluster-scoped object must give the account's `namespace`, and no other may.
   * Throws `PermanentError` if the deployment's settings do not allow that account or cluster.
   * @example const { asAccount } = context.target({ serviceAccountName: site.spec.serviceAccountName });
   */
  target(choice: TargetChoice): Target;
  /**
   * Writes status fields now, so that they outlive a crash or the deadline. Fields that are left out
   * keep their value. It rejects if the write did not land.
   * @example await context.saveStatus({ bucket: name });
   */
  saveStatus(fields: Partial<Status>): Promise<void>;
  /** Records a Kubernetes Event on the object when the reconcile ends. Best effort. */
  event(event: KubeEvent): void;
  /**
   * Raises the alarm for a problem that is no failure of this reconcile, such as a halted rollout.
   * Call it in every reconcile while the problem lasts. The object is checked again within five
   * minutes, and the alarm clears once the calls stop.
   */
  alert(reason: string, message: string): void;
  /** Adds a count to a CloudWatch metric of this reconciler. Each name is a billed metric. */
  measure(name: string, value: number): void;
}

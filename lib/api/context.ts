import type { HealthRule } from './health-rule.ts';
import type { Key } from './key.ts';
import type { Account, Kube } from './kube.ts';
import type { Kind, Live } from './object.ts';

/** A child to write: its name, labels and annotations, and the fields of its kind. */
export type Child<Body> = Body & {
  name: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
};

/**
 * The objects that this one owns, of the kinds in `owns`. They live in its namespace, wake it when they change, and
 * are deleted with it. An object that it did not create is never adopted, returned or deleted.
 */
export interface Children {
  apply<Body>(kind: Kind<Body>, child: Child<NoInfer<Body>>): Promise<Live<Body>>;
  get<Body>(kind: Kind<Body>, name: string): Promise<Live<Body> | undefined>;
  list<Body>(kind: Kind<Body>): Promise<Live<Body>[]>;
  delete(kind: Kind<unknown>, name: string): Promise<void>;
  /** Deletes every child that this reconcile has not applied or fetched with `get`. Call it last. */
  prune(): Promise<void>;
}

export interface FleetCluster {
  name: string;
  labels: Readonly<Record<string, string>>;
  variables: Readonly<Record<string, string>>;
}

/** The deployment's clusters, as its config gives them. */
export interface Fleet {
  hub: string;
  clusters: readonly FleetCluster[];
}

/** A cluster in which to act on behalf of a spec. */
export interface Target {
  cluster: string;
  account: Account;
  /** As the service account. Use it for everything that the spec chooses. */
  asAccount: Kube;
  /** As the reconciler, for what must be known even after the account has lost its rights. */
  asController: Kube;
}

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

/** What a reconcile works with. Every call to a cluster ends when `signal` aborts. */
export interface Context<Status = unknown> {
  readonly key: Key;
  /** 1, plus the failed attempts at this generation. */
  readonly attempt: number;
  /** Aborts shortly before Lambda's deadline. Pass it to your own I/O; the reconcile is run again soon after. */
  readonly signal: AbortSignal;
  readonly children: Children;
  /** The object's own cluster, with the reconciler's rights. Add to them with `rules`. */
  readonly kube: Kube;
  readonly log: Log;
  readonly fleet: Fleet;
  /** The config's `health` rules. The runtime always sets this; a context that a test makes by hand need not. */
  readonly healthRules?: readonly HealthRule[];
  /** As `Date.now()`, but never behind the timer that woke this reconcile, and a test can move it. */
  now(): number;
  /** How long until `signal` aborts. */
  remainingMs(): number;
  /**
   * Acts as a service account of the object's namespace. Needs `impersonates: true`.
   * Throws `PermanentError` if the deployment's settings do not allow that account or cluster.
   */
  target(choice: { serviceAccountName: string; cluster?: string | undefined }): Target;
  /** Writes status fields now, so that they outlive a crash or the deadline. */
  saveStatus(fields: Partial<Status>): Promise<void>;
  /** Records a Kubernetes Event on the object when the reconcile ends. Best effort. */
  event(event: KubeEvent): void;
  /**
   * Raises the alarm for trouble that is no failure of this reconcile, such as a halted rollout. Call it on every pass
   * while the trouble lasts: the object is checked again within five minutes, and the alarm clears once calls stop.
   */
  alert(reason: string, message: string): void;
  /** Adds a count to a CloudWatch metric of this reconciler. Each name is a billed metric. */
  measure(name: string, value: number): void;
}

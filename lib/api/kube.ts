// The Kubernetes client as a reconciler sees it. The implementation is in lib/kube.
import type { Draft, Kind, Live, LiveMetadata, Ref } from './object.ts';

/** The API server gives up on a write after 34 s, so by this time a write has landed or never will. */
export const LONGEST_WRITE_MS = 35_000;

/** A service account. */
export interface Account {
  namespace: string;
  name: string;
}

/** Which objects a list returns. */
export interface Selector {
  /** @default every namespace */
  namespace?: string | undefined;
  /** Such as `app=web,tier!=cache`. @default every object */
  labelSelector?: string | undefined;
  /** Such as `spec.nodeName=a`. A field that the kind cannot select by gives a 400. @default every object */
  fieldSelector?: string | undefined;
  /**
   * Lets `list` and `listMetadata` be answered from the API server's cache. That costs the server far
   * less, but may be out of date, so it never proves that an object exists or is gone.
   * @default false
   */
  allowStale?: boolean | undefined;
}

/** The options of every call that changes an object. */
export interface CallOptions {
  /**
   * Ends this one call, which rejects with the signal's reason. The write may have landed all the
   * same.
   * @default only the reconcile's own signal ends it
   */
  signal?: AbortSignal | undefined;
  /**
   * Receives each of the server's warnings, such as that an API is deprecated.
   * @default they are logged
   */
  onWarning?(text: string): void;
}

export interface WriteOptions extends CallOptions {
  /** Return what would be stored, and store nothing. @default false */
  dryRun?: boolean;
  /** Who owns the fields that are written. @default `outrigger-` and the reconciler's name */
  fieldManager?: string | undefined;
  /**
   * Whether a field that the kind does not have is refused, or dropped with a warning. Server-side
   * apply refuses it either way.
   * @default 'Strict', but 'Warn' for a patch of `status` and for Outrigger's own kinds
   */
  fieldValidation?: 'Strict' | 'Warn' | undefined;
}

export interface ApplyOptions extends WriteOptions {
  /** Fail with a 409 if the object exists. @default false */
  createOnly?: boolean;
}

export interface DeleteOptions extends CallOptions {
  /** Check that it could be deleted, and delete nothing. @default false */
  dryRun?: boolean;
  /**
   * Fail with a 409 if the object of that name has another uid.
   * @default any object of that name is deleted
   */
  uid?: string;
  /**
   * What happens to the objects that this one owns. The default is the same for every kind, whereas
   * the API server's own would orphan the Pods of a Job, for example.
   * @default 'Background'
   */
  propagationPolicy?: 'Background' | 'Foreground' | 'Orphan';
}

/**
 * A client for one cluster's API, with one identity.
 *
 * A call that the server refuses throws `ApiError`, and one that gets no answer `UnreachableError`.
 * If a call takes too long while the cluster answers others, it throws an `ApiError` with the
 * status 504 and the reason `Timeout`. A result of `undefined` means that the object or kind is
 * proved to be absent. It never stands for a 403, a 5xx, a time-out or partial discovery.
 * @example
 * const secret = await context.kube.get(Secret, { namespace: 'shop', name: 'database' });
 * if (!secret) return waiting('The Secret "database" does not exist yet.');
 */
export interface Kube {
  get<Body>(kind: Kind<Body>, ref: Ref): Promise<Live<Body> | undefined>;
  /** Every object that matches. Long lists are fetched in pages. */
  list<Body>(kind: Kind<Body>, selector?: Selector): Promise<Live<Body>[]>;
  /**
   * Like `list`, but holds only a few megabytes of objects at a time. `expectedBytes`, the size of
   * one object, saves requests. It ends after `atMost` objects. The runtime's clients have this and
   * `listMetadata`; one that a test makes by hand need not.
   */
  scan?<Body>(
    kind: Kind<Body>,
    selector?: Selector,
    expectedBytes?: number,
    atMost?: number,
  ): AsyncIterable<Live<Body>>;
  /** Like `list`, but nothing except metadata leaves the server. */
  listMetadata?(kind: Kind<unknown>, selector?: Selector): Promise<LiveMetadata[]>;
  /** Fails with a 409 if the object exists. */
  create<Body>(kind: Kind<Body>, object: Draft<NoInfer<Body>>, options?: WriteOptions): Promise<Live<Body>>;
  /**
   * Server-side apply, which takes over fields that other managers own. With `metadata.uid` set, it
   * fails with a 409 unless that very object exists.
   */
  apply<Body>(kind: Kind<Body>, object: Draft<NoInfer<Body>>, options?: ApplyOptions): Promise<Live<Body>>;
  /** A JSON merge patch, or a JSON patch if given an array. */
  patch<Body>(
    kind: Kind<Body>,
    ref: Ref,
    patch: object,
    subresource?: string,
    options?: WriteOptions,
  ): Promise<Live<Body>>;
  /** Succeeds if the object is already gone. */
  delete(kind: Kind<unknown>, ref: Ref, options?: DeleteOptions): Promise<void>;
  /** The kind as the cluster serves it at that version, or undefined if it does not. */
  discover(apiVersion: string, kind: string): Promise<Kind | undefined>;
  /**
   * The kind at any version, and at the cluster's preferred one if possible. It never comes from a
   * cache.
   */
  discoverAnyVersion(group: string, kind: string): Promise<Kind | undefined>;
  /**
   * Whether the kind's schema declares `status.conditions`. This needs no rights on CRDs. Here
   * `undefined` means that it is not known: a cluster publishes a schema only a moment after its
   * CRD, and may refuse to show it.
   */
  declaresConditions?(kind: { apiVersion: string; kind: string }): Promise<boolean | undefined>;
}

import type { Draft, Kind, Live, Ref } from './object.ts';

/** A service account. */
export interface Account {
  namespace: string;
  name: string;
}

export interface Selector {
  /** @default every namespace */
  namespace?: string | undefined;
  /** Such as `app=web,tier!=cache`. */
  labelSelector?: string | undefined;
}

/** What any call that changes an object takes. */
export interface CallOptions {
  /** Ends this one call, which rejects with the signal's reason. A write may have landed all the same. */
  signal?: AbortSignal | undefined;
  /** Takes each warning of the server, such as that an API is deprecated. @default the reconcile's log */
  onWarning?(text: string): void;
}

export interface WriteOptions extends CallOptions {
  /** Return what would be stored, and store nothing. @default false */
  dryRun?: boolean;
  /** Who owns the fields that are written. @default `outrigger-` and the reconciler's name */
  fieldManager?: string | undefined;
  /**
   * Whether a field that the kind does not have is refused, or dropped with a warning. Server-side apply refuses it
   * either way. @default 'Strict', but 'Warn' for a patch of `status` and for Outrigger's own kinds
   */
  fieldValidation?: 'Strict' | 'Warn' | undefined;
}

export interface ApplyOptions extends WriteOptions {
  /** Fail with a 409 if the object exists. @default false */
  createOnly?: boolean;
}

export interface DeleteOptions extends CallOptions {
  /** Fail with a 409 if the name now belongs to another object. */
  uid?: string;
  /** Always sent, because some kinds would otherwise orphan what they own. @default 'Background' */
  propagationPolicy?: 'Background' | 'Foreground' | 'Orphan';
}

/**
 * One cluster's API, as one identity. A refusal throws `ApiError`, and silence `UnreachableError`. A call that
 * takes too long in a cluster that answers others throws an `ApiError` with the status 504 and the reason `Timeout`.
 * `undefined` always means proved absent: never a 403, a 5xx, a time-out or partial discovery.
 */
export interface Kube {
  get<Body>(kind: Kind<Body>, ref: Ref): Promise<Live<Body> | undefined>;
  list<Body>(kind: Kind<Body>, selector?: Selector): Promise<Live<Body>[]>;
  create<Body>(kind: Kind<Body>, object: Draft<NoInfer<Body>>, options?: WriteOptions): Promise<Live<Body>>;
  /** Server-side apply, forced. With `metadata.uid` set, it fails with a 409 unless that very object exists. */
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
  /** How the cluster serves a kind at that version. */
  discover(apiVersion: string, kind: string): Promise<Kind | undefined>;
  /** How the cluster serves a kind at any version, preferring the cluster's choice. Never answered from a cache. */
  discoverAnyVersion(group: string, kind: string): Promise<Kind | undefined>;
  /**
   * Whether the kind's schema declares `status.conditions`. It needs no rights on CRDs. `undefined` means that it
   * cannot be known yet: the cluster publishes a schema a moment after its CRD, and may refuse to show it.
   */
  declaresConditions?(kind: { apiVersion: string; kind: string }): Promise<boolean | undefined>;
}

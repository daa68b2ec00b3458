// The shapes that all Kubernetes objects share, and how their kinds and names are written.
/** Where an object is. Cluster-scoped objects have no namespace. */
export interface Ref {
  name: string;
  namespace?: string | undefined;
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** An entry of `metadata.managedFields`: which fields one field manager has set. */
export interface ManagedFields {
  manager?: string;
  operation?: string;
  apiVersion?: string;
  time?: string;
  subresource?: string;
  fieldsType?: string;
  fieldsV1?: Record<string, unknown>;
}

export interface Metadata extends Ref {
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFields[];
}

/** The metadata of an object that the API server has stored. */
export interface LiveMetadata extends Metadata {
  uid: string;
  resourceVersion: string;
}

/** The fields of an object whose kind we know nothing about. */
export type AnyBody = Record<string, unknown>;

/** An object to be written. */
export type Draft<Body = AnyBody> = Body & { metadata: Metadata };

/** An object as the API server returned it. */
export type Live<Body = AnyBody> = Body & { apiVersion: string; kind: string; metadata: LiveMetadata };

/**
 * A kind of object, with all that is needed to reach it without discovery. `Body` is the type of its
 * fields other than `apiVersion`, `kind` and `metadata`.
 * @example
 * const Certificate: Kind<{ spec: { secretName: string } }> = {
 *   apiVersion: 'cert-manager.io/v1',
 *   kind: 'Certificate',
 *   plural: 'certificates',
 *   namespaced: true,
 * };
 */
export interface Kind<Body = AnyBody> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set. It carries `Body` for the type checker. */
  readonly body?: Body;
}

/** `apps/v1` is the group `apps` at `v1`; plain `v1` is in the core group, whose name is empty. */
export function splitApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

export function groupOf({ apiVersion }: { apiVersion: string }): string {
  return splitApiVersion(apiVersion).group;
}

/** `Deployment.apps`, or `Service` for the core group. */
export function groupKindOf({ group, kind }: { group: string; kind: string }): string {
  return group ? `${kind}.${group}` : kind;
}

/**
 * The groups that the API server itself serves. Others under `k8s.io`, such as the Gateway API's,
 * come from CRDs.
 */
const BUILT_IN_GROUPS =
  /^([^.]*|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io)$/;

export function isBuiltIn({ group }: { group: string }): boolean {
  return BUILT_IN_GROUPS.test(group);
}

/** The name that `kubectl` uses, such as `deployments.apps`. */
export function resourceName(kind: Kind<unknown>): string {
  return [kind.plural, groupOf(kind)].filter(Boolean).join('.');
}

/** An object's kind and name for use in a message, such as `Deployment shop/web`. */
export function titleOf(kind: string, { namespace, name }: Ref): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

/** The owner reference that has `controller: true`. An object has at most one. */
export function controllerOf(metadata: Metadata): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

const LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
/** Matches a name without dots, such as a namespace's. It does not check the limit of 63 characters. */
export const DNS_LABEL: RegExp = new RegExp(`^${LABEL}$`);
/**
 * Matches a name that may have dots, as most objects' may. It does not check the limit of 253
 * characters.
 */
export const DNS_SUBDOMAIN: RegExp = new RegExp(`^${LABEL}(\\.${LABEL})*$`);

/**
 * Whether any kind could have an object of this name. Most kinds ask for `DNS_SUBDOMAIN`, but RBAC's,
 * for example, take names like `system:controller:job-controller`. Control characters are refused,
 * because names are printed.
 */
export function isObjectName(name: string): boolean {
  return name.length <= 253 && !/^\.{0,2}$|[/%\p{Cc}\p{Cs}\p{Bidi_Control}\uFFFE\uFFFF]/u.test(name);
}

export const API_VERSION: RegExp = new RegExp(`^(${LABEL}(\\.${LABEL})*/)?${LABEL}$`);

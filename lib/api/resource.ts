import * as z from 'zod';
import { ConfigError } from './errors.ts';
import { API_VERSION, DNS_LABEL, groupOf, type Kind, type Live } from './object.ts';
import { type RuntimeStatus, runtimeStatusSchema } from './runtime-status.ts';
import { DURATION } from './values/duration.ts';

/** A column of `kubectl get`. */
export interface Column {
  name: string;
  /** Where the value is in the object, such as `.status.bytes`. */
  jsonPath: string;
  /** @default 'string' */
  type?: 'string' | 'integer' | 'number' | 'boolean' | 'date';
  /** Above 0, the column shows only with `-o wide`. @default 0 */
  priority?: number;
}

/** A CEL rule, which the API server checks on every write. */
export interface Validation {
  /**
   * `self` is the value, and `oldSelf` what it was. A rule that uses `oldSelf` applies to updates
   * only.
   */
  rule: string;
  /** What the API server answers when the rule is false. */
  message: string;
}

/**
 * Adds CEL rules to a field's schema. The API server checks them on every write.
 * @example zone: validated(z.string(), { rule: 'self == oldSelf', message: 'cannot change' })
 */
export function validated<Schema extends z.ZodType>(schema: Schema, ...validations: Validation[]): Schema {
  const meta = schema.meta();
  const earlier = (meta?.['x-kubernetes-validations'] ?? []) as Validation[];
  return schema.meta({ ...meta, 'x-kubernetes-validations': [...earlier, ...validations] });
}

/**
 * A field that holds a duration of at least a second, such as `30s`, `10m` or `1h30m`. Read it with
 * `parseDuration`.
 * @example spec: z.object({ every: durationSchema.default('10m') })
 */
export const durationSchema: z.ZodString = validated(z.string().max(32).regex(DURATION), {
  rule: "duration(self) >= duration('1s')",
  message: 'must be a duration of at least 1s, like 30s, 10m or 1h30m',
});

export interface ResourceOptions<Spec extends z.ZodObject, Status extends z.ZodObject> {
  /** Such as `example.com/v1`. */
  apiVersion: string;
  /** One CamelCase word, such as `Site`. */
  kind: string;
  /** @default the kind in lower case, in its regular English plural */
  plural?: string;
  /**
   * With `Cluster`, its objects have no namespace, and their `metadata.namespace` is empty. A CRD's
   * scope cannot change once it is installed.
   * @default 'Namespaced'
   */
  scope?: 'Namespaced' | 'Cluster';
  /** For `kubectl explain`, which also shows each field's `.describe()`. @default none */
  description?: string;
  /** The schema of `spec`. It becomes the CRD's, and is checked again before each reconcile. */
  spec: Spec;
  /**
   * The reconciler's own status fields. Each is optional, since a new object has none. The runtime
   * adds `observedGeneration`, `conditions` and `retry`.
   * @default no fields
   */
  status?: Status;
  /** Columns of `kubectl get`, shown before the standard Ready, Reason, Attempts and Age. @default [] */
  columns?: Column[];
  /** Fields that a `fieldSelector` may name from Kubernetes 1.31 on, such as `.spec.zone`. @default none */
  selectableFields?: string[];
  /**
   * CEL rules on the whole object, which see both `spec` and `status`. For one field, use
   * `validated`.
   * @default []
   */
  validations?: Validation[];
}

export interface ResourceBody<Spec, Status> {
  spec: Spec;
  status?: Partial<Status> & RuntimeStatus;
}

/** A custom resource, as returned by `defineResource`. It can be passed to `Kube` as a kind. */
export interface Resource<Spec = unknown, Status = unknown> extends Kind<ResourceBody<Spec, Status>> {
  readonly description: string | undefined;
  readonly spec: z.ZodType<Spec>;
  readonly status: z.ZodType<Status>;
  readonly columns: readonly Column[];
  readonly selectableFields?: readonly string[] | undefined;
  readonly validations: readonly Validation[];
}

/**
 * An object of a resource, as its reconciler sees it: read live, with the spec checked and its
 * defaults filled in.
 */
export type Instance<Spec = unknown, Status = unknown> = Live<ResourceBody<Spec, Status>> & {
  metadata: { namespace: string; generation: number };
};

/**
 * Defines a custom resource. Its types, its CRD and its RBAC all come from this.
 * @example
 * export const Site = defineResource({
 *   apiVersion: 'example.com/v1',
 *   kind: 'Site',
 *   spec: z.object({ html: z.string() }),
 *   status: z.object({ bytes: z.number() }),
 * });
 */
export function defineResource<
  Spec extends z.ZodObject,
  Status extends z.ZodObject = z.ZodObject<Record<never, never>>,
>(options: ResourceOptions<Spec, Status>): Resource<z.output<Spec>, z.output<Status>> {
  const { apiVersion, kind, description, columns = [], validations = [], status = z.object({}) } = options;
  const refuse = (problem: string): never => {
    throw new ConfigError(`Resource ${kind}: ${problem}`);
  };
  if (!API_VERSION.test(apiVersion) || !groupOf(options).includes('.')) {
    refuse(`apiVersion "${apiVersion}" must be a domain and a version, like example.com/v1.`);
  }
  if (!/^[A-Z][A-Za-z0-9]*$/.test(kind)) refuse('kind must be one CamelCase word, like Site.');
  const plural = options.plural ?? pluralOf(kind);
  if (!DNS_LABEL.test(plural)) refuse(`plural "${plural}" must be in lower case, like sites.`);
  const { scope = 'Namespaced' } = options;
  if (!['Namespaced', 'Cluster'].includes(scope)) refuse("scope must be 'Namespaced' or 'Cluster'.");
  const taken = Object.keys(status.shape).find((field) => field in runtimeStatusSchema.shape);
  if (taken) refuse(`status.${taken} is written by the runtime. Remove it from the schema.`);

  return {
    apiVersion,
    kind,
    plural,
    namespaced: scope === 'Namespaced',
    description,
    columns,
    selectableFields: options.selectableFields,
    validations,
    spec: options.spec as z.ZodType as z.ZodType<z.output<Spec>>,
    status: status as z.ZodType as z.ZodType<z.output<Status>>,
  };
}

function pluralOf(kind: string): string {
  const word = kind.toLowerCase();
  if (/[^aeiou]y$/.test(word)) return `${word.slice(0, -1)}ies`;
  return /(s|x|z|ch|sh)$/.test(word) ? `${word}es` : `${word}s`;
}

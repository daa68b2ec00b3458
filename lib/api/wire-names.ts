// The models of @kubernetes/client-node, whose types we use, rename some fields: `from` is `_from`,
// for example. These tables map them back to the names that the API server sends and accepts.

/** From the model's name to the API server's. A test compares this with the package. */
export const WIRE_NAMES = {
  _continue: 'continue',
  _default: 'default',
  _from: 'from',
  _int: 'int',
} as const;

/**
 * The same for a CRD's schema. It is a separate table because other models really have `ref` or
 * `schema`.
 */
export const SCHEMA_WIRE_NAMES = {
  _default: 'default',
  _enum: 'enum',
  ref: '$ref',
  schema: '$schema',
  x_kubernetes_embedded_resource: 'x-kubernetes-embedded-resource',
  x_kubernetes_int_or_string: 'x-kubernetes-int-or-string',
  x_kubernetes_list_map_keys: 'x-kubernetes-list-map-keys',
  x_kubernetes_list_type: 'x-kubernetes-list-type',
  x_kubernetes_map_type: 'x-kubernetes-map-type',
  x_kubernetes_preserve_unknown_fields: 'x-kubernetes-preserve-unknown-fields',
  x_kubernetes_validations: 'x-kubernetes-validations',
} as const;

type NamesIn<Model> = 'x_kubernetes_validations' extends keyof Model ? typeof SCHEMA_WIRE_NAMES : typeof WIRE_NAMES;
type WireName<Names, Field> = Field extends keyof Names ? Names[Field] & string : never;

/** A model as JSON: its `Date`s are strings, and each renamed field also has the API server's name. */
export type Wire<T> = T extends Date
  ? string
  : T extends readonly (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [Field in keyof T as Field | WireName<NamesIn<T>, Field>]: Wire<T[Field]> }
      : T;

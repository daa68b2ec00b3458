// The models of @kubernetes/client-node rename a few fields, such as a NetworkPolicy's `from` to `_from`. The built-in
// kinds compile with either name, so a model's name is sent as the wire's, and can be read from what comes back.
// This goes by place: a ConfigMap's key or a CRD's property that happens to be called `_from` is left alone.

import { groupKindOf, groupOf, type Kind } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import { SCHEMA_WIRE_NAMES, WIRE_NAMES } from '../../api/wire-names.ts';

/** The part of a model that leads to renamed fields. A list has the shape of its items. */
interface Shape {
  /** From the model's name to the wire's. */
  names?: Record<string, string>;
  fields?: Record<string, Shape>;
  /** For a map, whose keys are the user's own. */
  values?: Shape;
}

const at = (path: string, shape: Shape): Shape =>
  path.split('.').reduceRight((inner, field) => ({ fields: { [field]: inner } }), shape);
const renames = (name: keyof typeof WIRE_NAMES): Shape => ({ names: { [name]: WIRE_NAMES[name] } });

/** A CRD's schema. `untyped` is its shape under the fields that the model types as `any`. */
function schemaShape(names: Record<string, string>, untyped?: Shape): Shape {
  const schema: Shape = { names };
  const loose = untyped ?? schema;
  const map = { values: schema };
  schema.fields = {
    ...{ allOf: schema, anyOf: schema, oneOf: schema, not: schema },
    ...{ properties: map, patternProperties: map, definitions: map },
    ...{ items: loose, additionalItems: loose, additionalProperties: loose, dependencies: { values: loose } },
  };
  return schema;
}

// Under `items` and its kin the server drops a stray `ref` or `schema`, where it would refuse `$ref` or `$schema`.
const { ref: _ref, schema: _schema, ...UNMISTAKABLE } = SCHEMA_WIRE_NAMES;
const SCHEMA = schemaShape(SCHEMA_WIRE_NAMES, schemaShape(UNMISTAKABLE));
const DEVICE = {
  attributes: { values: renames('_int') },
  capacity: { values: at('requestPolicy', renames('_default')) },
};

const SHAPES = new Map<string, Shape>([
  ['CustomResourceDefinition.apiextensions.k8s.io', at('spec.versions.schema.openAPIV3Schema', SCHEMA)],
  ['LimitRange', at('spec.limits', renames('_default'))],
  ['NetworkPolicy.networking.k8s.io', at('spec.ingress', renames('_from'))],
  [
    'ResourceSlice.resource.k8s.io',
    {
      fields: {
        spec: at('devices', { fields: { ...DEVICE, basic: { fields: DEVICE } } }),
        namedResources: at('instances.attributes', renames('_int')),
      },
    },
  ],
]);

/** An object or a merge patch as the server knows it. The argument is not changed. */
export function withWireNames(kind: Kind<unknown>, body: object): object {
  return renamed(body, shapeOf(kind)) as object;
}

/** The same for a JSON patch: its paths, and the values that it puts there. */
export function operationsWithWireNames(kind: Kind<unknown>, operations: unknown[]): unknown[] {
  const root = shapeOf(kind);
  if (!root) return operations;
  return operations.map((operation) => {
    if (!isJsonObject(operation) || typeof operation.path !== 'string') return operation;
    const { pointer: path, shape } = follow(operation.path, root);
    const from = typeof operation.from === 'string' ? follow(operation.from, root).pointer : operation.from;
    return { ...operation, path, from, value: renamed(operation.value, shape) };
  });
}

/**
 * Lets an object from the server be read and assigned by the model's names too. They are not enumerable, so a copy,
 * a comparison or the JSON of the object has the wire's names alone.
 */
export function addModelNames<T>(kind: Kind<unknown>, object: T): T {
  addAliases(object, shapeOf(kind));
  return object;
}

function renamed(value: unknown, shape: Shape | undefined): unknown {
  if (!shape) return value;
  if (Array.isArray(value)) return value.map((item) => renamed(item, shape));
  if (!isJsonObject(value)) return value;
  // A class may keep its fields out of sight, and show them only to JSON.
  const source = typeof value.toJSON === 'function' ? value.toJSON() : value;
  if (!isJsonObject(source)) return source;
  const fields = new Map(Object.entries(source).map(([name, each]) => [name, renamed(each, below(shape, name))]));
  for (const [name, wire] of Object.entries(shape.names ?? {})) {
    // With both names, as in `{ ...liveRule, _from }`, the wire's came from the server and the model's is the edit.
    if (fields.get(name) !== undefined) fields.set(wire, fields.get(name));
    fields.delete(name);
  }
  return Object.fromEntries(fields);
}

function addAliases(value: unknown, shape: Shape | undefined): void {
  if (!shape) return;
  if (Array.isArray(value)) for (const item of value) addAliases(item, shape);
  if (!isJsonObject(value)) return;
  for (const [name, each] of Object.entries(value)) addAliases(each, below(shape, name));
  for (const [name, wire] of Object.entries(shape.names ?? {})) {
    if (!Object.hasOwn(value, wire)) continue;
    Object.defineProperty(value, name, {
      configurable: true,
      get: () => value[wire],
      set(next: unknown): void {
        value[wire] = next;
      },
    });
  }
}

/** A JSON pointer with the wire's names, and the shape of what it points at. */
function follow(pointer: string, root: Shape): { pointer: string; shape: Shape | undefined } {
  let shape: Shape | undefined = root;
  const segments: string[] = [];
  for (const segment of pointer.split('/').slice(1)) {
    segments.push(own(shape?.names, segment) ?? segment);
    const isIndex: boolean = !shape?.values && /^(?:\d+|-)$/.test(segment);
    if (shape && !isIndex) shape = below(shape, segment);
  }
  return { pointer: [pointer.split('/', 1)[0], ...segments].join('/'), shape };
}

function shapeOf(kind: Kind<unknown>): Shape | undefined {
  return SHAPES.get(groupKindOf({ group: groupOf(kind), kind: kind.kind }));
}

function below(shape: Shape, field: string): Shape | undefined {
  return shape.values ?? own(shape.fields, field);
}

/** A field may be called `constructor`, which every record inherits. */
function own<T>(record: Record<string, T> | undefined, name: string): T | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}

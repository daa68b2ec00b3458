// The TypeScript models of @kubernetes/client-node rename a few fields: a NetworkPolicy's `from`
// (its "wire name") is `_from` (its "model name"). Our built-in kinds accept either, so model names
// are translated in requests, and added as aliases to responses. Fields are found by their position
// in the kind, so a ConfigMap's key or a CRD's property that happens to be called `_from` is left
// alone.

import { groupKindOf, groupOf, type Kind } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import { SCHEMA_WIRE_NAMES, WIRE_NAMES } from '../../api/wire-names.ts';

/** The part of a model's structure that leads to renamed fields. A list has the shape of its items. */
interface Shape {
  /** Maps the model names of this object's renamed fields to their wire names. */
  names?: Record<string, string>;
  fields?: Record<string, Shape>;
  /** The shape of every value of a map, whose keys are chosen by the user. */
  values?: Shape;
}

/** The shape of an object that has `shape` at a dotted path. */
const at = (path: string, shape: Shape): Shape =>
  path.split('.').reduceRight((inner, field) => ({ fields: { [field]: inner } }), shape);
const renames = (name: keyof typeof WIRE_NAMES): Shape => ({ names: { [name]: WIRE_NAMES[name] } });

/**
 * The recursive shape of a CRD's schema. `untyped` applies below the fields that the model types as
 * `any`.
 */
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

// Below the untyped fields, such as `items`, `ref` and `schema` are not translated: the server
// drops a stray field of either name, but would refuse `$ref` or `$schema`.
const { ref: _ref, schema: _schema, ...UNAMBIGUOUS_NAMES } = SCHEMA_WIRE_NAMES;
const SCHEMA = schemaShape(SCHEMA_WIRE_NAMES, schemaShape(UNAMBIGUOUS_NAMES));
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

/** Returns an object or a merge patch with wire names only. The argument is not changed. */
export function withWireNames(kind: Kind<unknown>, body: object): object {
  return renamed(body, shapeOf(kind)) as object;
}

/** Returns a JSON patch with wire names only, both in its paths and in its values. */
export function operationsWithWireNames(kind: Kind<unknown>, operations: unknown[]): unknown[] {
  const root = shapeOf(kind);
  if (!root) return operations;
  return operations.map((operation) => {
    if (!isJsonObject(operation) || typeof operation.path !== 'string') return operation;
    const { pointer: path, shape } = translatePointer(operation.path, root);
    const from = typeof operation.from === 'string' ? translatePointer(operation.from, root).pointer : operation.from;
    return { ...operation, path, from, value: renamed(operation.value, shape) };
  });
}

/**
 * Lets an object from the server be read and assigned by model names too. The aliases are not
 * enumerable, so a copy, a comparison or the JSON of the object has only the wire names.
 */
export function addModelNames<T>(kind: Kind<unknown>, object: T): T {
  addAliases(object, shapeOf(kind));
  return object;
}

function renamed(value: unknown, shape: Shape | undefined): unknown {
  if (!shape) return value;
  if (Array.isArray(value)) return value.map((item) => renamed(item, shape));
  if (!isJsonObject(value)) return value;
  // An instance of a class may have private fields that only its `toJSON` reveals.
  const source = typeof value.toJSON === 'function' ? value.toJSON() : value;
  if (!isJsonObject(source)) return source;
  const fields = new Map(
    Object.entries(source).map(([name, each]) => [name, renamed(each, shapeOfField(shape, name))]),
  );
  for (const [name, wire] of Object.entries(shape.names ?? {})) {
    // If both names are present, as in `{ ...liveRule, _from }`, the wire name came from the server
    // and the model name is the caller's edit, so the edit wins.
    if (fields.get(name) !== undefined) fields.set(wire, fields.get(name));
    fields.delete(name);
  }
  return Object.fromEntries(fields);
}

function addAliases(value: unknown, shape: Shape | undefined): void {
  if (!shape) return;
  if (Array.isArray(value)) for (const item of value) addAliases(item, shape);
  if (!isJsonObject(value)) return;
  for (const [name, each] of Object.entries(value)) addAliases(each, shapeOfField(shape, name));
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

/** Translates a JSON pointer to wire names, and also returns the shape of what it points at. */
function translatePointer(pointer: string, root: Shape): { pointer: string; shape: Shape | undefined } {
  let shape: Shape | undefined = root;
  const segments: string[] = [];
  for (const segment of pointer.split('/').slice(1)) {
    segments.push(own(shape?.names, segment) ?? segment);
    const isIndex: boolean = !shape?.values && /^(?:\d+|-)$/.test(segment);
    if (shape && !isIndex) shape = shapeOfField(shape, segment);
  }
  return { pointer: [pointer.split('/', 1)[0], ...segments].join('/'), shape };
}

function shapeOf(kind: Kind<unknown>): Shape | undefined {
  return SHAPES.get(groupKindOf({ group: groupOf(kind), kind: kind.kind }));
}

function shapeOfField(shape: Shape, field: string): Shape | undefined {
  return shape.values ?? own(shape.fields, field);
}

/**
 * Looks up own properties only, since a user's field may be called `constructor`, which every
 * object inherits.
 */
function own<T>(record: Record<string, T> | undefined, name: string): T | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}

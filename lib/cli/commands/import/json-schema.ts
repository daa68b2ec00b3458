import type { JSONSchema } from 'json-schema-to-typescript';
import { isJsonObject } from '../../../api/values/json.ts';

const TYPES = ['string', 'number', 'integer', 'boolean', 'object', 'array'] as const;

/**
 * The part of a CRD's schema that decides a field's type. Nothing else is copied: `oneOf` and its kin
 * only add constraints in a CRD, and the library would follow a `$ref` or paste a `tsType` as code.
 */
export function typeSchemaOf(node: unknown): JSONSchema {
  if (!isJsonObject(node)) return {};
  const description = typeof node.description === 'string' ? { description: node.description } : {};
  const nullable = node.nullable === true ? (['null'] as const) : [];
  if (node['x-kubernetes-int-or-string']) return { ...description, type: ['string', 'number', ...nullable] };
  const type = TYPES.find((each) => each === node.type);
  if (!type) return { ...description, tsType: 'unknown' };
  if (Array.isArray(node.enum) && node.enum.every((value) => ['string', 'number'].includes(typeof value))) {
    return { ...description, enum: [...node.enum, ...nullable.map(() => null)] };
  }
  const schema: JSONSchema = { ...description, type: nullable.length > 0 ? [type, 'null'] : type };
  if (type === 'array') return { ...schema, items: typeSchemaOf(node.items) };
  if (type !== 'object') return schema;

  const fields = Object.entries(isJsonObject(node.properties) ? node.properties : {});
  const keepsUnknown = fields.length === 0 || node['x-kubernetes-preserve-unknown-fields'] === true;
  // The API server fills in a default, so whoever writes the object may leave that field out.
  const isRequired = ([name, field]: [string, unknown]): boolean =>
    Array.isArray(node.required) && node.required.includes(name) && !(isJsonObject(field) && 'default' in field);
  return {
    ...schema,
    properties: Object.fromEntries(fields.map(([name, field]) => [name, typeSchemaOf(field)])),
    required: fields.filter(isRequired).map(([name]) => name),
    additionalProperties: isJsonObject(node.additionalProperties)
      ? typeSchemaOf(node.additionalProperties)
      : keepsUnknown || node['x-kubernetes-embedded-resource'] === true,
  };
}

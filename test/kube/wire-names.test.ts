import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as k8s from '@kubernetes/client-node';
import { expect, it, onTestFinished } from 'vitest';
import { ConfigMap, CustomResourceDefinition, NetworkPolicy } from '../../lib/api/index.ts';
import { SCHEMA_WIRE_NAMES, WIRE_NAMES } from '../../lib/api/wire-names.ts';
import { operationsWithWireNames, withWireNames } from '../../lib/kube/client/wire-names.ts';
import { root, run } from '../support/commands.ts';

const models = new Map(
  Object.entries(k8s).flatMap(([name, { attributeTypeMap: fields }]) => (fields ? [[name, fields]] : [])),
);
const renamesOf = (fields) =>
  Object.fromEntries(
    fields.filter(({ name, baseName }) => name !== baseName).map((each) => [each.name, each.baseName]),
  );

it('knows every field that the models rename', () => {
  expect(models.size).toBeGreaterThan(500);
  const others = [...models].filter(([name]) => name !== 'V1JSONSchemaProps').flatMap(([, fields]) => fields);
  expect(renamesOf(others)).toEqual(WIRE_NAMES);
  expect(renamesOf(models.get('V1JSONSchemaProps'))).toEqual(SCHEMA_WIRE_NAMES);
});

/**
 * Builds a value that has every field of a type, in one spelling. A recursive model is nested only
 * once.
 */
function sampleOf(type, spelling, within = []) {
  const [, item, entry] = /^Array<(.*)>$|^\{ \[key: string\]: (.*); \}$/.exec(type) ?? [];
  if (item) return [sampleOf(item, spelling, within)];
  if (entry) return { _default: sampleOf(entry, spelling, within) };
  if (!models.has(type) || within.filter((each) => each === type).length > 1) return 'x';
  const fields = models.get(type).map((field) => [field[spelling], sampleOf(field.type, spelling, [...within, type])]);
  return Object.fromEntries(fields);
}

it('translates every field that a model renames, and no other', () => {
  const groups = {
    CustomResourceDefinition: 'apiextensions.k8s.io/',
    NetworkPolicy: 'networking.k8s.io/',
    ResourceSlice: 'resource.k8s.io/',
  };
  const objects = [...models].filter(([, fields]) => fields.some(({ type }) => type === 'V1ObjectMeta'));
  expect(objects.length).toBeGreaterThan(50);
  for (const [model] of objects) {
    const kind = model.replace(/^.*?V\d+((alpha|beta)\d+)?/, '');
    const sent = withWireNames({ apiVersion: `${groups[kind] ?? ''}v1`, kind }, sampleOf(model, 'name'));
    expect(JSON.parse(JSON.stringify(sent)), model).toEqual(sampleOf(model, 'baseName'));
  }
});

it("leaves alone the user's own names, and another group's kind of the same name", () => {
  const data = { data: { _from: 'a' }, metadata: { labels: { _from: 'a' } } };
  expect(withWireNames(ConfigMap, data)).toEqual(data);
  const policy = { spec: { ingress: [{ _from: [] }] } };
  expect(withWireNames({ ...NetworkPolicy, apiVersion: 'example.com/v1' }, policy)).toEqual(policy);
  const crdOf = (openAPIV3Schema) => ({ spec: { versions: [{ schema: { openAPIV3Schema } }] } });
  const own = { _default: 1, ref: 2, properties: { _enum: 3 } };
  const properties = { ref: {}, schema: {}, _default: { default: own, enum: [own], example: own }, constructor: {} };
  const schemaWith = (items) => crdOf({ properties, items: { properties, schema: 'stray', ...items } });
  expect(withWireNames(CustomResourceDefinition, schemaWith({ _enum: [own] }))).toEqual(schemaWith({ enum: [own] }));
});

it('renames in the paths and values of a JSON patch', () => {
  const patchWith = (from) => [
    { op: 'add', path: '/spec/ingress/-', value: { [from]: [] } },
    { op: 'copy', path: `/spec/ingress/0/${from}/0`, from: `/spec/ingress/1/${from}/0` },
    { op: 'test', path: '', value: { spec: { ingress: [{ [from]: [] }] } } },
    { op: 'add', path: '/metadata/annotations/_from', value: 'a' },
  ];
  expect(operationsWithWireNames(NetworkPolicy, patchWith('_from'))).toEqual(patchWith('from'));
});

it('type-checks both spellings, and rejects a wrong name or a wrong type', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'outrigger-types-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const schemaValues = { ref: "''", schema: "''", _enum: '[]', x_kubernetes_validations: "[{ rule: '' }]" };
  const schemaLines = Object.entries(SCHEMA_WIRE_NAMES).map(([name, wire]) => {
    const value = schemaValues[name] ?? (/_type$/.test(name) ? "''" : /_keys$/.test(name) ? "['']" : 'true');
    return `schema({ '${name}': ${value}, properties: { a: { '${wire}': ${value} } } });`;
  });
  writeFileSync(
    join(folder, 'use.mts'),
    `import { type Children, CustomResourceDefinition, type Kube, LimitRange, NetworkPolicy } from 'outrigger-k8s';
    declare const kube: Kube, children: Children;
    const metadata = { name: 'a' };
    const made = await kube.create(NetworkPolicy, { metadata, spec: { ingress: [{ from: [{}] }, { _from: [{}] }] } });
    made.spec?.ingress?.map((rule) => [rule.from?.[0]?.ipBlock?.cidr, rule._from?.[0]?.ipBlock?.cidr]);
    children.apply(LimitRange, { name: 'a', spec: { limits: [{ type: '', default: { cpu: '1' }, _default: {} }] } });
    // @ts-expect-error
    kube.create(NetworkPolicy, { metadata, spec: { ingress: [{ form: [] }] } });
    // @ts-expect-error
    kube.create(NetworkPolicy, { metadata, spec: { ingress: [{ from: 'all' }] } });
    type Version = NonNullable<typeof CustomResourceDefinition.body>['spec']['versions'][number];
    declare function schema(value: NonNullable<Version['schema']>['openAPIV3Schema']): void;
    ${schemaLines.join('\n')}
    // @ts-expect-error
    export const version: Version = { name: 'v1', served: true, storage: true, $schema: {} };`,
  );
  const compilerOptions = { typeRoots: [join(root, 'node_modules/@types')] };
  const config = { extends: join(root, 'tsconfig.json'), compilerOptions, include: ['use.mts'] };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
  const tsc = join(root, 'node_modules/.bin/tsc');
  expect(await run(process.execPath, [tsc, '-p', folder])).toMatchObject({ code: 0, stdout: '' });
});

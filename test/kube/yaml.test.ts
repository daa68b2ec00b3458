import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { readDocuments } from '../../lib/kube/yaml/read.ts';
import { writeDocument } from '../../lib/kube/yaml/write.ts';
import { findProgram } from '../../lib/launcher/programs.mjs';
import { run } from '../support/commands.ts';

const HEAD = 'apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\n';

function read(content) {
  const warnings = [];
  const documents = [...readDocuments('app.yaml', content, (warning) => warnings.push(warning))];
  return { values: documents.map(({ value }) => value), places: documents.map(({ where }) => where), warnings };
}

/** The `spec` of each document, as kubectl reads it. */
async function specsByKubectl(input) {
  const args = ['annotate', '--local', '-f', '-', 'read=yes', '-o', 'json'];
  const { stdout, stderr } = await run(await findProgram('kubectl'), args, { input, env: { KUBECONFIG: '/dev/null' } });
  expect(stderr).toBe('');
  return stdout.split(/^(?=\{)/m).map((object) => JSON.parse(object).spec);
}

const numberLike = fc
  .array(fc.constantFrom(...'0011789__..eExXoObBf+-:'), { minLength: 1, maxLength: 6 })
  .map((characters) => characters.join(''));

describe.concurrent('compared with kubectl', () => {
  it('reads the same values', async () => {
    const specs = [
      '[yes, Yes, YES, yEs, y, n, No, On, off, true, tRue, ~, null, NULL, Nil, =]',
      '[0644, 0o644, 089, 0x1F, -0b11, 0b-1, 1_000, 1e3, 1., .5, +1, -0, 1.10, 1e400, 1e21, 0x1ffffffffffffffff]',
      '[1:30, 2001-01-01, 2001-01-01T00:00:00Z, 1.2.3, "yes", \'0644\', 100m, 1Gi]',
      '{on: 1, 1: 2, 1.50: 3, 0644: 4, "no": 5, __proto__: 6}',
      '[!!str 12, !!int "12", !!float 1, !!bool "yes", !!binary aGk=, !own 12, ! 12, !own {a: 1}, !!set {a, b}]',
      '\n  u: &u {a: 1, b: 1}\n  w: &w {a: 3, c: 3}\n  v: {a: 2, <<: *u, b: 2}\n  x: {<<: [*u, *w]}\n  z: {"<<": *u}',
      '{a: {p: 1}, a: {q: 2}}',
      '\n  args: [\n  "a", b,\n{c: [\n1]}\n]\n  after: 1',
      '\n  rule: "one\ntwo"\n  json: \'{\n    "a": 1\n  }\'\n  after: 1',
      '\n  a: "b"#comment\n  c:\td',
      '|\n  a\n  ---\n  # b\n',
      '|+\n  a\n\n',
      '>-\n  a\n  b\n\n  c',
    ];
    const text = specs.map((spec) => `${HEAD}spec: ${spec}\n`).join('---\n');
    const ours = read(text).values.map(({ spec }) => spec);
    expect(ours).toEqual(await specsByKubectl(text));
    expect([ours[0][0], ours[1][0]]).toEqual([true, 420]);
  });

  it('agrees on all text that looks like a number', async () => {
    const words = (await fc.sample(numberLike, { numRuns: 3000, seed: 1 })).filter((word) => !/^-$|:$/.test(word));
    const text = `${HEAD}spec:\n${words.map((word) => `- ${word}\n`).join('')}`;
    const [theirs] = await specsByKubectl(text);
    const ours = read(text).values[0].spec;
    expect(words.filter((_, index) => ours[index] !== theirs[index])).toEqual([]);
  });

  it('writes any text so that it comes back unchanged', async () => {
    const unit = fc.constantFrom(...'a1 \n\n\t\r#:-"\'\\<|é😀\x1b\x7f\x85\xa0\u2028\u202e\ufeff', '---', '...');
    const text = fc.oneof(numberLike, fc.string({ unit }), fc.constantFrom('no', 'y', '~', '<<', '=', '2001-01-01'));
    const pairs = await fc.sample(fc.tuple(text, text), { numRuns: 1500, seed: 1 });
    const long = ['k'.repeat(1030), '\u2028'.repeat(200), `${'k'.repeat(1020)}\x85`];
    const nested = long.map((key) => ({ [key]: { [key]: [{ [key]: 'a\nb\n', c: 1 }] }, d: `"${key}": 1\ne\n` }));
    const spec = [...pairs.map(([key, value]) => ({ [key]: value })), ...nested];
    const written = HEAD + writeDocument({ spec });
    expect(await specsByKubectl(written)).toEqual([spec]);
    expect(read(written).values[0].spec).toEqual(spec);
  });
});

const CLEAN = 'a: é\nb: |\n  one\n  two\n---\nc: [1]\n';
const VALUES = [{ a: 'é', b: 'one\ntwo\n' }, { c: [1] }];

it.each([
  ['with CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['with CR', CLEAN.replaceAll('\n', '\r')],
  ['with a byte order mark on each document', `\ufeff${CLEAN.replace('---\n', '\ufeff---\n\ufeff')}`],
  ['as UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['as big-endian UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
  ['with comments and empty documents', `# top\n---\n---\n# Source: none\n\n--- # here\n${CLEAN}---\nnull\n---`],
  ['with a directive and an end marker', `%YAML 1.2\n---\n${CLEAN}...\n`],
  ['with a comment in Latin-1', Buffer.concat([Buffer.from('# é\n', 'latin1'), Buffer.from(CLEAN)])],
  ['as JSON values back to back', VALUES.map((value) => JSON.stringify(value, null, '\t')).join('')],
  ['as JSON documents', VALUES.map((value) => JSON.stringify(value)).join('\n---\n')],
])('reads a file saved %s like a clean one', (_, content) => {
  expect(read(Buffer.from(content))).toMatchObject({ values: VALUES, warnings: [] });
});

it('says where each document begins', () => {
  expect(read('# top\n\na: 1\n---\n---\n# note\nb: 2\n').places).toEqual(['app.yaml, line 3', 'app.yaml, line 7']);
  expect(read('\n{"a": 1}\n\n{"b": 2}').places).toEqual(['app.yaml, line 2', 'app.yaml, line 4']);
});

it.each([
  ['YAML', 'a:\n  b: 1\n  "b": 2\nc: {b: 3}\n'],
  ['JSON', '{"a":\n{"b": "\\"b\\": {",\n"b": 2},\n"c": {"b": 3}}'],
])('warns of a repeated key in %s, and takes the last', (_, text) => {
  expect(read(text)).toMatchObject({
    values: [{ a: { b: 2 }, c: { b: 3 } }],
    warnings: ['app.yaml, line 3: the key "b" is repeated, and its last value counts.'],
  });
});

it('shows at most twenty warnings', () => {
  expect(read('a: 1\n'.repeat(99)).warnings.slice(20)).toEqual(['app.yaml has more warnings, which are not shown.']);
});

it('suspects a missing --- when the kind is repeated', () => {
  expect(read('kind: A\nkind: B\n').warnings).toEqual([expect.stringMatching(/line 2: .* put --- before it/)]);
});

it.each([
  'a: [9007199254740991, 9007199254740993, -9223372036854775808, 1e18]',
  '{"a": [9007199254740991, 9007199254740993, -9223372036854775808, 1e18]}',
])('keeps every digit of a 64-bit integer (%#)', (text) => {
  const value = { a: [9007199254740991, 9007199254740993n, -9223372036854775808n, 1e18] };
  expect(read(text)).toMatchObject({ values: [value], warnings: [] });
  expect(writeDocument(value)).toContain('- 9007199254740993\n');
});

it.each(['a: 1\nb: 9223372036854775809', '{"a": 100000000000000000000,\n"b": 9223372036854775809}'])(
  'warns of an integer that Kubernetes would round (%#)',
  (text) => {
    expect(read(text).warnings).toEqual([expect.stringMatching(/line 2: .* is rounded/)]);
  },
);

const bomb = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]\n`).join('');

it.each([
  ['a: 1\n---\nb: 1\nc: hush: x\n', /line 4: this is not valid YAML.*quote a value/],
  ['a:\n\tb: hush\n', /line 2: .*Indent with spaces/],
  ['a: 1\nb: "hush\nc: 1\nd: 1\n', /line 2: .*missing quote/],
  ['a: 1\nb: [hush\nc: 1\nd: 1\n', /line 2: this is not valid YAML/],
  ['a: 1\nb: [\n  "hush"\nc: 1\n', /line 2: this is not valid YAML/],
  ['a: "C:\\hush"\n', /line 1: .*backslash/],
  ['{"a": 1,\n"b": "hush" "c": 2}', /line 2: this is not valid YAML/],
  ['a: 1\nb: {{ .Values.hush }}\n', /line 2: .*helm template/],
  ['a: 1\n{{- if .Values.hush }}\nb: 1\n', /line 2: .*helm template/],
  ['```yaml\na: hush\n```\n', /line 1: .*Markdown/],
  ['// hush\n{\n  "a": 1\n}\n', /line 1: .*comment with #/],
  ['a:\xa0hush\nb: 1\n', /line 1: .*special space/],
  [`a: 1\n---\n${'- hush\n'.repeat(600_000)}`, /line 2: .*larger than 4 MiB/],
  ['a: 1\nb: *hush\n', /line 2: this alias/],
  ['a: &a [*a]\n', /line 1: this alias/],
  ['a: .inf\n', /line 1: JSON has no infinity/],
  ['~: hush\n', /line 1: a key must be text/],
  ['a: {<<: hush}\n', /line 1: << takes a mapping/],
  ['a:\n\xa0\xa0b: hush\n', /line 2: .*special spaces/],
  ['a: 1\nb: \x1b[1mhush\n', /line 2: .*control character/],
  [Buffer.from('a: hush\n', 'utf16le'), /line 1: .*Save the file as UTF-8/],
  [Buffer.from('{"a": "hush"}', 'utf16le').swap16(), /line 1: .*Save the file as UTF-8/],
  [Buffer.from('a: |\n  hush\n  é\n', 'latin1'), /line 3: this is not UTF-8/],
  [Buffer.from('{"a":\n"hushé"}', 'latin1'), /line 2: this is not UTF-8/],
  [`a0: &a0 hush\n${bomb}`, /aliases repeat more than 4 MiB/],
  [`a: ${'['.repeat(300)}${']'.repeat(300)}`, /nested more than 200/],
  [`a: ${'['.repeat(20_000)}`, /line 1: /],
  ['['.repeat(20_000), /nested more than 200/],
])('names the file, the line and the fault, and quotes no value (%#)', (content, message) => {
  expect(() => read(content)).toThrow(message);
  expect(() => read(content)).toThrow(/^(?!.*hush)app\.yaml, line \d/s);
});

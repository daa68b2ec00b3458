import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { wrapAsWork } from '../../lib/cli/commands/work/work.ts';
import { readFiles } from '../../lib/input/files.ts';
import { objectsIn } from '../../lib/input/objects.ts';
import { readDocuments } from '../../lib/kube/yaml/read.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { outrigger } from '../support/commands.ts';

const home = mkdtempSync(join(tmpdir(), 'outrigger-files-'));
afterAll(() => rmSync(home, { recursive: true }));

function folderOf(files) {
  const folder = mkdtempSync(join(home, 'app-'));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

const map = (name, more = '') => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\n${more}`;
const secret = (metadata) => `apiVersion: v1\nkind: Secret\nmetadata: {${metadata}}\nstringData: {key: hush}\n`;

function wrap(text, options = {}, name = 'app.yaml') {
  const warnings = [];
  const warn = (warning) => warnings.push(warning);
  const work = wrapAsWork(objectsIn([{ name, content: Buffer.from(text) }], warn), { name: 'web', ...options }, warn);
  Work.spec.parse(work.spec);
  return { spec: work.spec, names: work.spec.manifests.map(({ metadata }) => metadata.name), warnings };
}

describe('files', () => {
  const folder = folderOf({
    'b.yml': '',
    'a.JSON': '',
    'README.md': '',
    '._a.yaml': '',
    'more/c.yaml': '',
    '.git/d.json': '',
  });
  const read = async (paths, recursive = false) => {
    const warnings = [];
    const files = await readFiles(paths, { recursive, warn: (warning) => warnings.push(warning) });
    return [files.map(({ name }) => relative(folder, name)), warnings];
  };

  it("reads a folder's manifests by name, and warns of each subfolder that it skips", async () => {
    expect(await read([folder])).toEqual([['a.JSON', 'b.yml'], [expect.stringMatching(/more is a subfolder.*-R/)]]);
    expect(await read([folder], true)).toEqual([['a.JSON', 'b.yml', 'more/c.yaml'], []]);
    expect(await read([join(folder, 'README.md')])).toEqual([['README.md'], []]);
  });

  it.each([
    [join(folder, 'none.yaml'), 'none.yaml does not exist'],
    [folderOf({ 'chart/a.yaml': '' }), 'Add -R'],
    ['https://127.0.0.1:1/app.yaml', 'A URL is not fetched'],
    ['/dev/zero', 'past 16 MiB'],
  ])('refuses what it cannot read (%#)', async (path, message) => {
    await expect(read([path])).rejects.toThrow(message);
  });
});

describe('a Work from files', () => {
  it('flattens every form of list, but not a custom kind whose name ends in List', () => {
    const text = [
      'apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n',
      '{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "b"}}]}\n',
      '[{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}]\n',
      'apiVersion: v1\nkind: List\nitems: []\n',
      'apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: d}\nitems: [10.0.0.1]\n',
    ].join('---\n');
    const { spec, names } = wrap(text);
    expect([names, spec.manifests[1].kind]).toEqual([['a', 'b', 'c', 'd'], 'ConfigMap']);
  });

  it("takes Helm's output, with its empty templates and its notice of a pull", () => {
    const text = `Pulled: example.com/shop:1\nDigest: sha256:0\n---\n# Source: shop/a.yaml\n---\n# Source: shop/b.yaml\n${map('b')}`;
    expect(wrap(text)).toMatchObject({ names: ['b'], warnings: [] });
  });

  it("drops the server's fields from an object that was copied from a cluster", () => {
    const pasted = {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'web', uid: 'u', resourceVersion: '7', managedFields: [{ manager: 'kubectl' }] },
      spec: { clusterIP: '10.0.0.7', clusterIPs: ['10.0.0.7'], ports: [{ port: 80 }] },
      status: { loadBalancer: {} },
    };
    expect(wrap(JSON.stringify(pasted)).spec.manifests).toEqual([
      { apiVersion: 'v1', kind: 'Service', metadata: { name: 'web' }, spec: { ports: [{ port: 80 }] } },
    ]);
  });

  it("warns of a Secret's values, or leaves them out for secretsFrom", () => {
    const text = `${secret('name: db, namespace: shop')}---\n${secret('name: tls')}`;
    const { spec, names, warnings } = wrap(text, { cluster: 'edge', secretFrom: ['db', 'pull'] });
    expect(spec.secretsFrom).toEqual([{ name: 'db', targetNamespace: 'shop' }, { name: 'pull' }]);
    expect(names).toEqual(['tls']);
    expect(warnings).toEqual([expect.stringMatching(/^(?!.*hush)app.yaml, line 6: .*Secret tls.*--secret-from tls/)]);
    expect(() => wrap(text, { secretFrom: ['tls'] })).toThrow('copied onto itself');
  });

  it('says when plain kubectl apply will not do', () => {
    expect(wrap(map('a', `data: {a: ${'x'.repeat(300_000)}}`)).warnings).toEqual([
      expect.stringContaining('--server-side'),
    ]);
  });

  const many = (count, more?) => Array.from({ length: count }, (_, index) => map(`m${index}`, more)).join('---\n');
  const UNREAD = '---\nnot: valid: YAML';

  it('holds 1,000 objects', () => {
    expect(wrap(many(1000)).names).toHaveLength(1000);
  });

  it.each([
    ['# nothing\n---\n', /no object in app.yaml/],
    [`${map('a')}---\nWARNING, a stray line`, /line 5: this is not a Kubernetes object/],
    ['replicas: 2', /line 1: this has no apiVersion and no kind/],
    ['apiVersion: v1\nkind: List\nitems: [{kind: Pod}]', /line 1, item 1: this has no apiVersion/],
    ['apiVersion: v1\nkind: Pod.', /line 1: .*its kind one word/],
    [map('no'), /line 1: ConfigMap.*metadata.name: must be a string; quote it/],
    [`${map('a')}---\n${map('a, namespace: shop')}`, /line 5: ConfigMap shop\/a is already at app.yaml, line 1/],
    [
      ['one', 'two'].map((name) => map(`${name}, annotations: {helm.sh/hook: pre-instal}`)).join('---\n'),
      /line 1: ConfigMap one: .*no hook of Helm.*\n.*line 5: ConfigMap two: .*Correct it/,
    ],
    [many(1001) + UNREAD, /line 4001: by here the Work is too large. It has 1001 objects/],
    [many(3, `data: {a: ${'x'.repeat(800_000)}}\n`) + UNREAD, /line 6: by here .* may take 1450 kB/],
    [many(500, `data: {a: ${'x'.repeat(2500)}}\n`), /The Work is too large. With the status of its 500 objects/],
  ])('refuses what the Work would fail on, with its file and line (%#)', (text, message) => {
    expect(() => wrap(text, { namespace: 'shop' })).toThrow(message);
  });

  it.each([
    ['app/kustomization.yaml', 'kubectl kustomize app'],
    ['app/Chart.yaml', 'helm template RELEASE app'],
  ])('says how to render %s', (name, advice) => {
    expect(() => wrap('resources: []', {}, name)).toThrow(advice);
  });
});

describe.concurrent('the commands', () => {
  it('work prints the Work, and warnings apart from it', async () => {
    const folder = folderOf({ 'a.yaml': map('a', 'data: {mode: "1", mode: "0644"}') });
    const args = 'work web -f . -f - -n shop --cluster edge --service-account deployer'.split(' ');
    const { code, stdout, stderr } = await outrigger(args, { cwd: folder, input: map('b') });
    expect([code, stderr]).toEqual([0, expect.stringMatching(/^outrigger: warning: a.yaml, line 4: the key "mode"/)]);
    expect([...readDocuments('output', stdout)].map(({ value }) => value)).toMatchObject([
      {
        kind: 'Work',
        metadata: { name: 'web', namespace: 'shop' },
        spec: {
          cluster: 'edge',
          serviceAccountName: 'deployer',
          manifests: [{ data: { mode: '0644' } }, { metadata: { name: 'b' } }],
        },
      },
    ]);
  });

  it('work prints nothing for kubectl to apply when its input is empty', async () => {
    expect(await outrigger(['work', 'web', '-f', '-'])).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('no object'),
    });
  });

  it('work exits with 2 for a name that the server would refuse', async () => {
    expect(await outrigger(['work', 'Web', '-f', '-'])).toMatchObject({ code: 2, stdout: '' });
  });

  const input = `${map('"a\\e[2J"')}---\napiVersion: batch/v1\nkind: Job\nmetadata: {name: b, namespace: shop}\nspec: {suspend: yes}`;

  it('health prints a verdict for each object, in order', async () => {
    const { code, stdout } = await outrigger(['health', '-f', '-', '--json'], { input });
    expect([code, JSON.parse(stdout)]).toEqual([
      0,
      [
        { kind: 'ConfigMap', name: 'a\x1b[2J', health: 'Ready', message: '' },
        { kind: 'Job', namespace: 'shop', name: 'b', health: 'Suspended', message: 'it is suspended' },
      ],
    ]);
  });

  it('health prints a table free of control characters, and with --check exits 1', async () => {
    const { code, stdout } = await outrigger(['health', '-f', '-', '--check'], { input });
    expect([code, ...stdout.split('\n')]).toEqual([
      1,
      'KIND        NAME     HEALTH      MESSAGE',
      'ConfigMap   a\ufffd[2J    Ready',
      'Job         shop/b   Suspended   it is suspended',
      '',
    ]);
  });
});

it.each([[[]], [['--json']]])('prints a large integer with every digit (%j)', async (flags) => {
  const input = 'apiVersion: example.com/v1\nkind: Chat\nmetadata: {name: a}\nspec: {id: 1234567890123456789}\n';
  const { stdout, stderr } = await outrigger(['work', 'web', '-f', '-', ...flags], { input });
  expect([stdout, stderr]).toEqual([expect.stringMatching(/id"?: 1234567890123456789\n/), '']);
});

it.each(['data: {a: "b\\x85c"}', 'data: {a: "\\x7f"}', `data:\n  ? ${'k'.repeat(1023)}\n  : a`])(
  'warns of what kubectl cannot send with --server-side (%#)',
  (data) => {
    expect(wrap(map('a', data)).warnings).toEqual([expect.stringMatching(/line 1: ConfigMap a .*plain kubectl apply/)]);
    expect(wrap(map('a', 'data: {a: "é😀\\u2028"}')).warnings).toEqual([]);
  },
);

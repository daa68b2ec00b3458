// `outrigger bind`, with the real helm and kustomize. The repository and the registry are on loopback.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { readManifests } from '../../lib/apply/index.ts';
import { pack } from '../../lib/cli/commands/bind/pack.ts';
import { parseClusterValues, parseSelector, variantsOf } from '../../lib/cli/commands/bind/selectors.ts';
import { readDocuments } from '../../lib/kube/yaml/read.ts';
import { unpackBundle } from '../../lib/reconcilers/bundle/format.ts';
import { unfilledSpecFor } from '../../lib/reconcilers/resource-binding/placement.ts';
import { outrigger, root } from '../support/commands.ts';
import { configMap } from '../support/objects.ts';
import { secret } from '../support/reconcilers/bundles.ts';

const CHART = join(root, 'examples/chart');
const home = mkdtempSync(join(tmpdir(), 'outrigger bind '));
afterAll(() => rmSync(home, { recursive: true }));

function save(files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), content);
  }
}

async function bind(args, input?) {
  const env = Object.fromEntries(['CACHE', 'CONFIG', 'DATA'].map((name) => [`HELM_${name}_HOME`, join(home, 'helm')]));
  const result = await outrigger(['bind', 'shop', ...args], { cwd: home, env, input });
  const [owner, ...rest] = [...readDocuments('output', result.stdout)].map(({ value }) => value);
  const unpack = (names) =>
    names.flatMap((name) => unpackBundle(name, rest.find(({ metadata }) => metadata.name === name).spec));
  return { ...result, owner, rest, unpack };
}

describe('a chart', () => {
  it('gives each cluster the values of all that it matches, and keeps the rest of the spec from a file', async () => {
    const override = { clusters: ['a'], patches: [{ target: { kind: 'Job' }, patch: [{ op: 'remove', path: '/x' }] }] };
    const spec = { clusterSelector: {}, hold: ['b'], overrides: [override], template: { timeout: '1m' } };
    save({
      'all,common.yaml': Buffer.from('\uFEFFgreeting: grüezi\r\n', 'utf16le'),
      'prod.yaml': 'replicas: 5',
      'eu.yaml': 'greeting: hallo',
      'from.json': JSON.stringify({ kind: 'ResourceBinding', metadata: { namespace: 'team' }, spec }),
    });
    const { owner, rest, unpack, stderr } = await bind([
      ...['--chart', CHART, '--from', 'from.json', '--values', 'all,common.yaml', '--set', 'password=hunter2'],
      ...['--values-for', 'tier=prod:prod.yaml', '--values-for', 'region=eu:eu.yaml', '--target-namespace', 'shop'],
    ]);
    expect(owner, stderr).toMatchObject({
      metadata: { namespace: 'team', annotations: { 'outrigger.dev/source': 'shop-1.0.0' } },
      spec: { hold: ['b'], template: { timeout: '1m', targetNamespace: 'shop' } },
    });
    const on = (labels) => {
      const { bundles, patches } = unfilledSpecFor(owner.spec, { name: 'a', labels });
      const of = (wanted) => unpack(bundles).find(({ kind }) => kind === wanted);
      return [of('Deployment').spec.replicas, of('ConfigMap').data.greeting, patches.length];
    };
    expect([{}, { tier: 'prod' }, { region: 'eu' }, { tier: 'prod', region: 'eu' }].map(on)).toEqual([
      [2, 'grüezi', 1],
      [5, 'grüezi', 1],
      [2, 'hallo', 1],
      [5, 'hallo', 1],
    ]);
    expect(rest.filter(({ kind }) => kind === 'Secret')).toMatchObject([
      { immutable: true, data: { password: btoa('hunter2') } },
    ]);
    expect(JSON.stringify([owner, unpack(owner.spec.template.bundles)])).not.toMatch(
      new RegExp(`hunter2|${btoa('hunter2')}`),
    );
    expect(stderr).toContain('holds the values of Secret shop');
  });

  it('prints the same bytes from a folder, an archive, a repository and a registry', async () => {
    execFileSync('tar', ['-czf', join(home, 'shop.tgz'), '-C', dirname(CHART), 'chart']);
    const archive = readFileSync(join(home, 'shop.tgz'));
    const config = JSON.stringify({ apiVersion: 'v2', name: 'shop', version: '1.0.0' });
    const digestOf = (content) => `sha256:${createHash('sha256').update(content).digest('hex')}`;
    const describing = (content, type) => ({
      mediaType: `application/vnd.cncf.helm.${type}`,
      digest: digestOf(content),
      size: content.length,
    });
    const mediaType = 'application/vnd.oci.image.manifest.v1+json';
    const manifest = JSON.stringify({
      schemaVersion: 2,
      mediaType,
      config: describing(config, 'config.v1+json'),
      layers: [describing(archive, 'chart.content.v1.tar+gzip')],
    });
    const files = {
      'index.yaml': JSON.stringify({
        apiVersion: 'v1',
        entries: { shop: [{ ...JSON.parse(config), urls: ['shop.tgz'] }] },
      }),
      'shop.tgz': archive,
      '1.0.0': manifest,
      ...Object.fromEntries([manifest, config, archive].map((content) => [digestOf(content), content])),
    };
    const server = createServer(({ url }, response) => {
      const body = files[url.split('/').at(-1)] ?? '';
      const headers = {
        'content-type': mediaType,
        'content-length': body.length,
        'docker-content-digest': digestOf(body),
      };
      response.writeHead(body ? 200 : 404, headers).end(body);
    });
    onTestFinished(() => server.close().closeAllConnections());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const host = `127.0.0.1:${server.address().port}`;
    const sources = [
      [CHART],
      ['shop.tgz'],
      ['shop', '--repo', `http://${host}`],
      [`oci://${host}/shop`, '--plain-http'],
    ];
    const results = await Promise.all(
      sources.map((source) => bind(['--clusters', 'a', '--version', '1.0.0', '--chart', ...source])),
    );
    expect(results.map(({ code, stderr }) => code && stderr)).toEqual([0, 0, 0, 0]);
    expect(new Set(results.map(({ stdout }) => stdout)).size).toBe(1);
    expect(results[0].unpack(results[0].owner.spec.template.bundles)).toHaveLength(3);
  });

  it('is refused for random fields by name, has its CRDs and capabilities, and warns of lookup', async () => {
    const map = (name, data) =>
      `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\ndata:\n  ${data.join('\n  ')}\n`;
    const crd = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'a.b.c' },
    };
    save({
      'random/Chart.yaml': 'apiVersion: v2\nname: random\nversion: 1.0.0',
      'random/crds/crd.yaml': JSON.stringify(crd),
      'random/templates/quiet.yaml': map('quiet', ['{{/* lookup is not called */}}text: {{ "lookup it" }}']),
      'random/templates/map.yaml': map('app', [
        'password: {{ randAlpha 20 }}',
        'at: "{{ now | unixEpoch }}"',
        'found: "{{ lookup "v1" "Secret" "a" "b" | len }}"',
        'sees: {{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has "x.io/v1" }}-{{ .Release.Name }}',
      ]),
    });
    const args = [
      '--chart',
      'random',
      '--clusters',
      'a',
      '--kube-version',
      '1.29.0',
      '--api-versions',
      'x.io/v1',
      '--release-name',
      'old',
    ];
    const [refused, allowed] = await Promise.all([bind(args), bind([...args, '--allow-random'])]);
    expect(refused).toMatchObject({ code: 1, stdout: '' });
    expect(refused.stderr).toMatch(
      /templates\/map.yaml: lookup finds.*ConfigMap app: \/data\/password\n +ConfigMap app: \/data\/at\n/s,
    );
    expect(allowed.unpack(allowed.owner.spec.template.bundles)).toMatchObject([
      crd,
      { data: { sees: '29-true-old' } },
      {},
    ]);
  });
});

it('builds a kustomization, here into a Component', async () => {
  save({ 'k/kustomization.yaml': 'namePrefix: my-\nresources: [a.yaml]', 'k/a.yaml': JSON.stringify(configMap('a')) });
  const { owner, unpack } = await bind(['-k', 'k', '--kind', 'Component', '--clusters', 'edge-1']);
  expect([owner.kind, owner.spec.cluster, unpack(owner.spec.bundles)[0].metadata.name]).toEqual([
    'Component',
    'edge-1',
    'my-a',
  ]);
});

it.concurrent.for([
  [['-f', '-'], '', 2, 'Choose the clusters'],
  [['-f', '-', '--selector', 'a=b', '--values', 'x'], '', 2, '--values needs --chart'],
  [['-f', '-', '--selector', 'a=b'], '# nothing', 1, 'no object'],
  [
    ['-f', '-', '--selector', 'a=b'],
    JSON.stringify(Array.from({ length: 5001 }, (_, n) => configMap(`c${n}`))),
    1,
    'over 5,000 objects',
  ],
  [['-f', '-', '--selector', 'a=b'], '#'.repeat(50_000_001), 1, 'past 50 MB'],
  [
    ['-k', 'k', '--from', '-'],
    'kind: ResourceBinding\nspec: {clusters: [a], holds: [a]}',
    1,
    '/spec/holds is not a field',
  ],
])('refuses %j, and prints nothing (%#)', async ([args, input, code, message], { expect }) => {
  expect(await bind(args, input)).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(message) });
});

it("names a Secret's values by all of them and by the key, and by nothing else", () => {
  const nameOf = (password, secretKey?, other = configMap('a')) =>
    pack(readManifests([secret('a', { k: 'same' }), secret('b', { password }), other]), { name: 'shop', secretKey })
      .secrets[0].metadata.name;
  const name = nameOf('one');
  expect(
    [nameOf('one', undefined, configMap('b')), nameOf('two'), nameOf('one', 'key')].map((each) => each === name),
  ).toEqual([true, false, false]);
});

it('splits content that does not compress into Bundles that fit', () => {
  const noise = (n) => createHash('shake256', { outputLength: 450_000 }).update(String(n)).digest('base64');
  const manifests = [0, 1, 2].map((n) => configMap(`c${n}`, { k: noise(n) }));
  const { bundles } = pack(readManifests(manifests), { name: 'shop' });
  expect(Math.max(...bundles.map(({ spec }) => spec.data.length))).toBeLessThan(1_000_000);
  expect(bundles.flatMap(({ metadata, spec }) => unpackBundle(metadata.name, spec))).toEqual(manifests);
});

it('reads selectors as kubectl does, and renders no variant that no cluster could match', () => {
  expect(parseSelector('a=b, c in (d, e),!f')).toEqual({
    matchLabels: { a: 'b' },
    matchExpressions: [
      { key: 'c', operator: 'In', values: ['d', 'e'] },
      { key: 'f', operator: 'DoesNotExist' },
    ],
  });
  expect(() => parseSelector('a=b c')).toThrow('Write it like');
  const files = (...flags) => variantsOf(flags.map(parseClusterValues)).map(({ files }) => files.join('+'));
  expect(files('tier=a:a', 'tier=b:b', 'tier!=a:c')).toEqual(['a', 'b', 'c', 'b+c']);
  expect(files('one:a', 'two:b', 'one:c')).toEqual(['b', 'a+c']);
});

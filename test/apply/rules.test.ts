import { describe, expect, it } from 'vitest';
import { changesBetween } from '../../lib/apply/diff/changes.ts';
import { readManifests } from '../../lib/apply/manifests/manifest.ts';
import { inApplyOrder, inDeletionStages } from '../../lib/apply/manifests/order.ts';
import { pointerOf } from '../../lib/apply/paths.ts';
import { differencesOf } from '../../lib/apply/status/differences.ts';
import { checkRoom, sizeOf, trimToFit } from '../../lib/apply/status/size-limit.ts';
import { configMap } from '../support/objects.ts';

describe('order', () => {
  const kinds = [
    'Namespace/',
    'CustomResourceDefinition/apiextensions.k8s.io',
    'Role/rbac.authorization.k8s.io',
    'RoleBinding/rbac.authorization.k8s.io',
    'ConfigMap/',
    'Deployment/apps',
    'Namespace/example.com',
    'ValidatingWebhookConfiguration/admissionregistration.k8s.io',
  ].map((text) => ({ kind: text.split('/')[0], group: text.split('/')[1] }));

  it('follows what depends on what, and is not fooled by a custom kind of the same name', () => {
    expect(inApplyOrder(kinds.toReversed(), (each) => each)).toEqual(kinds);
  });

  it('removes custom resources before their operator, and roles last', () => {
    expect(inDeletionStages(kinds).map((stage) => stage.map((each) => kinds.indexOf(each)))).toEqual([
      [7, 6],
      [5, 4],
      [1, 0],
      [3, 2],
    ]);
  });
});

describe('reading manifests', () => {
  it.each([
    [{ kind: 'ConfigMap', metadata: { name: 'a' } }, 'spec.manifests[0].apiVersion: is missing'],
    [{ apiVersion: 'v1', kind: 'ConfigMap' }, 'spec.manifests[0].metadata: is missing'],
    [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: 'a' }, 'spec.manifests[0].metadata: is missing'],
    [configMap(undefined, {}, { generateName: 'a' }), 'spec.manifests[0].metadata.name: is missing'],
    [configMap('..'), 'is not a valid name'],
    [configMap('a', {}, { namespace: 'a; b' }), 'is not a valid namespace'],
    [configMap('a', {}, { labels: { version: 2 } }), 'labels.version: must be a string; quote it'],
    [configMap('a', {}, { annotations: { 'helm.sh/hook': 'pre-instal' } }), '"pre-instal", which is no hook of Helm'],
    [configMap('a', {}, { annotations: { 'outrigger.dev/wave': 'first' } }), 'wave must be an integer'],
    [configMap('a', {}, { annotations: { 'outrigger.dev/propagation-policy': 'Orfan' } }), 'Foreground or Orphan'],
    [{ apiVersion: 'v1', kind: 'List', items: ['text'] }, 'spec.manifests[0].items[0].apiVersion: is missing'],
  ])('names what is wrong (%#)', (raw, message) => {
    expect(readManifests([raw])[0].error.message).toContain(message);
  });

  it('unpacks lists, but not a custom kind whose name ends in List', () => {
    const manifests = readManifests([
      { apiVersion: 'v1', kind: 'List', items: [{ apiVersion: 'v1', kind: 'List', items: [configMap('nested')] }] },
      { apiVersion: 'v1', kind: 'List', items: null },
      { apiVersion: 'v1', kind: 'ConfigMapList', metadata: {}, items: [{ metadata: { name: 'untyped' } }] },
      { apiVersion: 'example.com/v1', kind: 'AllowList', metadata: { name: 'own' }, items: [{}] },
    ]);
    expect(manifests.map(({ draft }) => `${draft.kind} ${draft.metadata.name}`)).toEqual([
      'ConfigMap nested',
      'ConfigMap untyped',
      'AllowList own',
    ]);
  });

  it("keeps a hand-written address, a headless Service's None, and a custom resource's null", () => {
    const service = (clusterIP, metadata) => ({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'a', ...metadata },
      spec: { clusterIP },
    });
    const custom = { apiVersion: 'example.com/v1', kind: 'Release', metadata: { name: 'a' }, spec: { probe: null } };
    const manifests = [service('10.0.0.10'), service('None', { uid: 'u' }), service('10.0.0.10', { uid: 'u' }), custom];
    expect(readManifests(manifests).map(({ draft }) => draft.spec)).toEqual([
      { clusterIP: '10.0.0.10' },
      { clusterIP: 'None' },
      {},
      { probe: null },
    ]);
  });
});

describe('comparing a manifest directly', () => {
  const named = (...names) => names.map((name) => ({ name }));
  it.each([
    [{ limits: { cpu: '100m', memory: '1024Mi' } }, { limits: { cpu: 0.1, memory: '1Gi' } }, []],
    [{ limits: { memory: '1G' } }, { limits: { memory: '1Gi' } }, ['/limits/memory']],
    [{ limits: { cpu: 'a' } }, { limits: { cpu: 'b' } }, ['/limits/cpu']],
    [{ env: [{ name: 'A', value: '1000m' }] }, { env: [{ name: 'A', value: '1' }] }, ['/env/0/value']],
    [{ data: { cpu: '1000m' } }, { data: { cpu: '1' } }, ['/data/cpu']],
    [{ a: {}, b: [], c: '', d: false, e: 0, f: { g: null } }, {}, []],
    [{ imagePullPolicy: '' }, { imagePullPolicy: 'Always' }, []],
    [{ emptyDir: {}, allowPrivilegeEscalation: false }, {}, ['/emptyDir', '/allowPrivilegeEscalation']],
    [{ data: { empty: '', constructor: 'x', 'a/b~': 'y' } }, {}, ['/data/empty', '/data/constructor', '/data/a~1b~0']],
    [
      { containers: [{ name: 'a', image: '1' }] },
      { containers: [{ name: 'z' }, { name: 'a', image: '2' }] },
      ['/containers/1/image'],
    ],
    [{ env: named('A', 'B') }, { env: named('B', 'A') }, []],
    [{ initContainers: named('a', 'b') }, { initContainers: named('b', 'a') }, ['/initContainers']],
    [{ args: ['a', 'b'] }, { args: ['b', 'a'] }, ['/args/0', '/args/1']],
    [{ verbs: ['a', 'b'] }, { verbs: ['b', 'a'] }, []],
    [{ rules: [{ verbs: ['a'] }] }, { rules: [{ verbs: ['*'] }, { verbs: ['a'] }] }, ['/rules/0']],
    [{ ingress: [{}] }, {}, ['/ingress']],
  ])('finds %j and %j to differ at %j', (wanted, actual, paths) => {
    const rules = { raw: true, custom: false, additions: false, isMerged: () => undefined };
    expect(changesBetween(wanted, actual, rules).map(({ path }) => pointerOf(path))).toEqual(paths);
  });

  it('shows where two long values begin to differ', () => {
    const change = {
      path: ['data', 'a'],
      wanted: `${'x'.repeat(9000)}one`,
      actual: `${'x'.repeat(9000)}two${'y'.repeat(9000)}`,
    };
    const [{ valueInHub, valueInMember }] = differencesOf({ group: '', kind: 'ConfigMap' }, [change]);
    expect([valueInHub, valueInMember, valueInMember.length]).toEqual([
      expect.stringMatching(/^…x+one$/),
      expect.stringMatching(/^…x+twoy+…$/),
      256,
    ]);
  });
});

describe('room in etcd', () => {
  const identifiers = Array.from({ length: 1000 }, (_, index) => ({
    group: 'apps',
    version: 'v1',
    kind: 'Deployment',
    namespace: 'team',
    name: `app-${index}`,
  }));
  const difference = { path: '/a', valueInHub: '<'.repeat(256), valueInMember: 'y'.repeat(256) };
  const entries = identifiers.map((identifier) => ({
    identifier,
    conditions: [{ type: 'Applied', status: 'False', message: 'x'.repeat(2000) }],
    driftDetails: { observedDrifts: Array(20).fill(difference), total: 20 },
  }));

  it.each([
    [1e6, 1000],
    [1e5, expect.toSatisfy((count) => count > 100 && count < 1000)],
  ])('is not exceeded when it is %i bytes, and the totals stay true', (room, count) => {
    const kept = trimToFit(entries, room);
    expect(sizeOf(kept)).toBeLessThanOrEqual(room);
    expect([kept.length, kept.at(-1).driftDetails.total, kept[0].conditions[0].message.length]).toEqual([
      count,
      20,
      2000,
    ]);
  });

  it('is checked before anything is applied', () => {
    expect(() => checkRoom(700_000, identifiers)).not.toThrow();
    expect(() => checkRoom(900_000, identifiers)).toThrow('may take 1450 kB. Put its manifests in Bundles');
    expect(() => checkRoom(0, [...identifiers, {}])).toThrow('It has 1001 objects, and may have 1000');
  });
});

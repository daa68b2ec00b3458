import { dirname } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import * as z from 'zod';
import {
  ClusterRole,
  ConfigMap,
  CustomResourceDefinition,
  crdOf,
  Deployment,
  defineResource,
  LimitRange,
  Namespace,
  NetworkPolicy,
  Role,
  RoleBinding,
  Secret,
  UnreachableError,
} from '../../lib/api/index.ts';
import { Schemas } from '../../lib/kube/client/schemas.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { findProgram } from '../../lib/launcher/programs.mjs';
import { addPolicy, addSilentWebhook } from '../support/cluster/admission.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { answer, startProxy } from '../support/cluster/proxy.ts';
import { run } from '../support/commands.ts';
import { newNamespace, unique } from '../support/objects.ts';

const Loose = defineResource({ apiVersion: 'loose.example.com/v1', kind: 'Loose', spec: z.looseObject({}) });
const Own = defineResource({ apiVersion: 'outrigger.dev/v1', kind: 'Own', spec: z.object({}) });

let real, kube, namespace, guarded;
const named = (name = unique('a')) => ({ namespace, name });
const refusalOf = (call) =>
  call.then(
    () => undefined,
    (error) => error,
  );

beforeAll(async () => {
  real = sharedCluster();
  kube = real.kube;
  [namespace, guarded] = [await newNamespace(kube), await newNamespace(kube)];
  await addPolicy(kube, guarded, ['secrets', 'configmaps'], 'Warn', {
    expression: 'false',
    messageExpression: `'é, "saw" ' + (object == null ? oldObject : object).data.pin`,
  });
  await addPolicy(kube, guarded, ['secrets'], 'Deny', {
    expression: "request.name != 'frozen'",
    messageExpression: "object.data.pin + ' cannot be changed'",
  });
  await Promise.all([installCrd(kube, Loose), installCrd(kube, Own)]);
});

describe('a request body', () => {
  it('keeps unusual characters, long keys and large numbers, in an apply, a create and a patch', async () => {
    const texts = [...'\0\x1b\x7f\x80\x85\x9f\xa0\u2028\u2029\ufeff\ufffe\uffff😀\u{10ffff}"\\', '\\ud800', '":'];
    const spec = {
      texts: Object.fromEntries(texts.map((text) => [`a ${text} b`, `${text} a ${text}`])),
      keys: { ['k'.repeat(1023)]: 1, ['\x85'.repeat(200)]: { ['"'.repeat(600)]: 'x y '.repeat(999) }, '<<': 1 },
      numbers: [1e21, 1e20, 1e-7, 0.1 + 0.2, 2n ** 63n - 1n, -(2n ** 63n), 1234567890123456789n],
    };
    const exact = real.cluster.client({ exactIntegers: true });
    const written = [
      await exact.apply(Loose, { metadata: named(), spec }),
      await exact.create(Loose, { metadata: named(), spec }),
    ];
    for (const patch of [{ spec }, [{ op: 'add', path: '/spec', value: spec }]]) {
      const { metadata } = await kube.create(Loose, { metadata: named(), spec: {} });
      written.push(await exact.patch(Loose, metadata, patch));
    }
    expect(written.map((each) => each.spec)).toEqual([spec, spec, spec, spec]);
    expect((await kube.get(Loose, written[0].metadata)).spec.numbers).toEqual(spec.numbers.map(Number));
    expect((await kube.apply(Loose, { metadata: named(), spec: { half: 'a\ud800' } })).spec.half).toBe('a\ufffd');
  });

  it('that cannot be encoded is not reported as an unreachable cluster', async () => {
    const data = {};
    data.self = data;
    await expect(kube.create(ConfigMap, { metadata: named(), data })).rejects.toThrow(TypeError);
  });

  it("may use the field names of client-node's models, and the response has them too", async () => {
    const peers = ['10.0.0.0/8', '192.168.0.0/16'].map((cidr) => ({ ipBlock: { cidr } }));
    const spec = { podSelector: {}, ingress: [{ _from: [peers[0]] }] };
    const live = await kube.create(NetworkPolicy, { metadata: named(), spec });
    const [rule] = live.spec.ingress;
    expect([JSON.stringify(rule), rule._from]).toEqual([JSON.stringify({ from: [peers[0]] }), [peers[0]]]);

    const ingress = [{ ...rule, _from: [...rule._from, peers[1]] }];
    await kube.patch(NetworkPolicy, live.metadata, { spec: { ingress } });
    const [listed] = await kube.list(NetworkPolicy, { namespace });
    expect(listed.spec.ingress).toEqual([{ from: peers }]);
    listed.spec.ingress[0]._from = [peers[1]];
    const applied = await kube.apply(NetworkPolicy, { metadata: named(live.metadata.name), spec: listed.spec });
    expect(applied.spec.ingress).toEqual([{ from: [peers[1]] }]);

    const limits = [{ type: 'Container', _default: { cpu: '1' } }];
    const range = await kube.apply(LimitRange, { metadata: named(), spec: { limits } });
    expect(range.spec.limits[0].default).toEqual({ cpu: '1' });
  });

  it.each([ConfigMap, Secret, Loose])(
    'with a field that $kind lacks is refused, and the field is named',
    async (kind) => {
      const { metadata } = await kube.create(kind, { metadata: { ...named(), annotations: { a: 'b'.repeat(9999) } } });
      const calls = [
        kube.create(kind, { metadata: named(), datta: 'hush' }),
        kube.apply(kind, { metadata: named(), datta: 'hush' }),
        kube.patch(kind, metadata, { datta: 'hush' }),
        kube.patch(kind, metadata, [{ op: 'add', path: '/datta', value: 'hush' }]),
      ];
      for (const error of await Promise.all(calls.map(refusalOf))) {
        expect(error.message).toMatch(/^(?!.*hush).{0,200}datta/s);
      }
    },
  );

  it('loses an unknown field with only a warning in a status, in Outrigger kinds, and with fieldValidation Warn', async () => {
    const warnings = [];
    const onWarning = (text) => warnings.push(text);
    await kube.create(Own, { metadata: named(), spec: { a: 1 } }, { onWarning });
    const options = { onWarning, fieldValidation: 'Warn', fieldManager: 'other' };
    const { metadata } = await kube.create(Loose, { metadata: named(), b: 1 }, options);
    await kube.patch(Loose, metadata, { status: { c: 1 } }, 'status', { onWarning });
    expect(warnings).toEqual(['spec.a', 'b', 'status.c'].map((field) => `unknown field "${field}"`));
    expect(metadata.managedFields[0].manager).toBe('other');
  });
});

describe('an admission policy', () => {
  const data = { pin: btoa('271828') };
  const warningsOf = async (kind) => {
    const warnings = [];
    const client = real.cluster.client({ onWarning: (text) => warnings.push(text) });
    const { metadata } = await client.create(kind, { metadata: { namespace: guarded, name: unique('a') }, data });
    await client.delete(kind, metadata);
    return warnings;
  };

  it('has its warnings passed on, without their text if they concern a Secret', async () => {
    const told = expect.stringContaining(`: é, "saw" ${data.pin}`);
    await expect.poll(() => warningsOf(ConfigMap)).toEqual([told, told]);
    const withheld = expect.stringMatching(/^ValidatingAdmissionPolicy 'policy-\w+' warned about the Secret/);
    await expect.poll(() => warningsOf(Secret)).toEqual([withheld, withheld]);
    expect((await warningsOf(Secret)).join()).not.toContain(data.pin);
  });

  it('that denies a Secret as immutable is reported as such, without its text', async () => {
    const deny = () =>
      refusalOf(kube.apply(Secret, { metadata: { namespace: guarded, name: 'frozen' }, data }, { dryRun: true }));
    await expect.poll(deny).toMatchObject({ reason: 'AdmissionDenied', message: expect.stringContaining('immutable') });
    expect((await deny()).message).not.toContain(data.pin);
  });
});

describe('a slow write', () => {
  it('gets more time than a read, fails without marking the cluster unreachable, and can be aborted', async () => {
    const slow = await newNamespace(kube);
    await addSilentWebhook(kube, slow, ['configmaps'], { timeoutSeconds: 1, failurePolicy: 'Ignore' });
    await addSilentWebhook(kube, slow, ['secrets'], { timeoutSeconds: 10 });
    const tally = { requests: 0, unreachable: new Set() };
    const clientWith = (writeTimeoutMs) =>
      new Cluster('hub', real.credentials, { breaker: true, timeoutMs: 800, writeTimeoutMs }).client({ tally });
    const draft = () => ({ metadata: { namespace: slow, name: unique('a') } });
    const client = clientWith(900);
    await expect
      .poll(() => refusalOf(client.create(Secret, draft())))
      .toMatchObject({ status: 504, reason: 'Timeout', message: expect.stringMatching(/webhook.*may yet land/) });
    const signal = AbortSignal.timeout(50);
    expect(await refusalOf(client.create(Secret, draft(), { signal }))).toBe(signal.reason);
    expect(await clientWith(30_000).create(ConfigMap, draft())).toMatchObject({ kind: 'ConfigMap' });
    expect(tally.unreachable).toEqual(new Set());
  });

  it("is not repeated after the server's own 504", async () => {
    using proxy = await startProxy(real.credentials);
    proxy.intercept = ({ method }, response) =>
      method === 'DELETE' && answer(response, 504, { message: 'Timeout' }, { 'retry-after': '0' });
    const error = await refusalOf(proxy.cluster.client().delete(ConfigMap, named()));
    expect(error).toMatchObject({ status: 504, reason: 'Timeout', message: expect.stringContaining('webhook') });
    expect(proxy.requests).toEqual([expect.stringMatching(/^DELETE/), 'GET /version']);
  });

  it.each([
    ['is silent', () => true],
    ['is down behind its proxy', ({ url }, response) => url !== '/version' || answer(response, 502)],
  ])('gets no extra time in a cluster that %s', async (_, intercept) => {
    using proxy = await startProxy(real.credentials, { timeoutMs: 200, writeTimeoutMs: 3_600_000 });
    proxy.intercept = intercept;
    await expect(proxy.cluster.client().create(ConfigMap, { metadata: named() })).rejects.toThrow(UnreachableError);
  });
});

describe('a schema', () => {
  it('says whether a kind declares conditions, to an account without rights', async () => {
    const client = real.cluster.client({ as: named('nobody') });
    await expect.poll(() => client.declaresConditions(Loose)).toBe(true);
    const kinds = [
      Deployment,
      ConfigMap,
      { ...Loose, kind: 'Other' },
      { apiVersion: 'none.example.com/v1', kind: 'A' },
    ];
    const answers = await Promise.all(kinds.map((kind) => client.declaresConditions(kind)));
    expect(answers).toEqual([true, false, undefined, undefined]);
  });

  it('is fetched once, and again only when its CRD has changed', async () => {
    const Moving = defineResource({ apiVersion: 'moving.example.com/v1', kind: 'Moving', spec: z.object({}) });
    using proxy = await startProxy(real.credentials);
    let now = 0;
    const schemas = new Schemas(proxy.cluster.connection, () => now);
    const askLater = () => {
      now += 60_000;
      return schemas.declaresConditions(Moving.apiVersion, Moving.kind);
    };
    const crd = crdOf(Moving);
    await kube.apply(CustomResourceDefinition, crd);
    await expect.poll(askLater).toBe(true);
    proxy.requests.length = 0;
    await Promise.all([askLater(), askLater()]);
    await schemas.declaresConditions(Moving.apiVersion, Moving.kind);
    expect(proxy.requests).toEqual(['GET /openapi/v3']);

    delete crd.spec.versions[0].schema.openAPIV3Schema.properties.status.properties.conditions;
    await kube.apply(CustomResourceDefinition, crd);
    await expect.poll(askLater).toBe(false);
    proxy.intercept = (_, response) => answer(response, 403);
    expect([await askLater(), await proxy.cluster.client().declaresConditions(Moving)]).toEqual([false, undefined]);
  });
});

describe.concurrent('the advice on a missing right', () => {
  const RBAC = 'rbac.authorization.k8s.io';
  const accountOf = (name = unique('account')) => real.cluster.client({ as: named(name) });

  /**
   * Runs the kubectl commands in the call's error, each of which must succeed, and returns the
   * error's message.
   */
  async function followAdvice(call) {
    const { message } = await refusalOf(call());
    const commands = message.split('\n').filter((line) => line.startsWith('kubectl '));
    const env = { KUBECONFIG: real.kubeconfig, PATH: `${dirname(await findProgram('kubectl'))}:${process.env.PATH}` };
    expect(commands, message).not.toEqual([]);
    expect(await run('sh', ['-ec', commands.join('\n')], { env })).toMatchObject({ code: 0, stderr: '' });
    return message;
  }
  const succeeds = (expect, call) => expect.poll(() => refusalOf(call())).toBeUndefined();

  it('lets an account create one Namespace, and touch no other', async ({ expect }) => {
    const [client, metadata] = [accountOf(), { name: unique('new') }];
    await followAdvice(() => client.get(Namespace, metadata));
    const inside = await refusalOf(client.get(ConfigMap, { namespace: metadata.name, name: 'a' }));
    expect(inside.message).toMatch(/once the namespace has been created:\nkubectl create role /);
    await succeeds(expect, () => client.apply(Namespace, { metadata }));
    await expect(client.delete(Namespace, { name: namespace })).rejects.toMatchObject({ status: 403 });
  });

  it('creates a missing namespace, can add a second verb, and works for the longest account name', async ({
    expect,
  }) => {
    const [client, metadata] = [accountOf('a'.repeat(253)), { namespace: unique('new'), name: 'a' }];
    await followAdvice(() => client.get(ConfigMap, metadata));
    await succeeds(expect, () => client.apply(ConfigMap, { metadata }));
    await followAdvice(() => client.list(ConfigMap, metadata));
    await succeeds(expect, () => client.list(ConfigMap, metadata));
  });

  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
  it.for([
    [Role, { rules }],
    [ClusterRole, { rules }],
    [RoleBinding, { roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' } }],
  ])('lets an account grant what it does not hold (%#)', async ([kind, body], { expect }) => {
    const [client, metadata] = [accountOf(), kind.namespaced ? named() : { name: unique('a') }];
    const apply = () => client.apply(kind, { metadata, ...body });
    await followAdvice(apply);
    await expect.poll(async () => (await refusalOf(apply())).message).toContain('may not grant');
    expect(await followAdvice(apply)).toContain('It lacks: {');
    await succeeds(expect, apply);
  });
});

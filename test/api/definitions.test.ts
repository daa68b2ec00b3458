import { expect, it } from 'vitest';
import * as z from 'zod';
import site from '../../examples/site/reconciler.ts';
import {
  ConfigMap,
  crdOf,
  defineController,
  defineReconciler,
  defineResource,
  Namespace,
  ready,
} from '../../lib/api/index.ts';
import { partsOf } from '../../lib/core/rbac.ts';
import work from '../../lib/reconcilers/work/reconciler.ts';

const define = (options) =>
  defineResource({ apiVersion: 'example.com/v1', kind: 'Thing', spec: z.object({}), ...options });
const tree = z.object({
  get children() {
    return z.array(tree);
  },
});

it.each([
  [{ apiVersion: 'v1' }, 'like example.com/v1'],
  [{ kind: 'my-thing' }, 'one CamelCase word'],
  [{ status: z.object({ conditions: z.string() }) }, 'status.conditions is written by the runtime'],
  [{ spec: z.object({ list: z.array(z.object({ when: z.date() })) }) }, 'Thing.spec.list[].when is a date'],
  [{ spec: z.object({ either: z.union([z.string(), z.object({})]) }) }, 'Thing.spec.either is a union'],
  [
    { spec: z.object({ id: z.string().default(() => crypto.randomUUID()) }) },
    'Thing.spec.id has a default that changes',
  ],
  [{ spec: z.object({ tree }) }, 'Thing.spec.tree is recursive'],
])('refuses a resource that cannot become a CRD (%#)', (options, message) => {
  expect(() => crdOf(define(options))).toThrow(message);
});

it('allows null where a union has it, and takes a default from a function that always returns the same', () => {
  const spec = z.object({ tier: z.union([z.literal('a'), z.null()]), tags: z.array(z.string()).default(() => []) });
  const [{ schema }] = crdOf(define({ spec })).spec.versions;
  expect(schema.openAPIV3Schema.properties.spec.properties).toMatchObject({
    tier: { nullable: true },
    tags: { default: [] },
  });
});

it('derives plurals and reconciler names from the kind', () => {
  expect(['Site', 'Policy', 'Gateway', 'Mesh'].map((kind) => define({ kind }).plural)).toEqual([
    'sites',
    'policies',
    'gateways',
    'meshes',
  ]);
  expect(defineReconciler(define({ kind: 'ResourceBinding' }), { reconcile: () => ready() }).name).toBe(
    'resource-binding',
  );
});

it('refuses to own a cluster-scoped kind', () => {
  expect(() => defineReconciler(define({}), { owns: [Namespace], reconcile: () => ready() })).toThrow(
    "set reach: 'cluster'",
  );
});

it.each([
  [() => defineReconciler(ConfigMap, {}), 'use defineController(ConfigMap, …)'],
  [() => defineController('ConfigMap', {}), 'The first argument of defineController() is not a kind'],
  [{ name: undefined }, 'set name to'],
  [{ finalise() {} }, 'there is no option "finalise"'],
  [{ owns: [undefined] }, 'owns[0] is not a kind'],
  [{ select: { tenant: 'yes' } }, 'select must be like'],
  [{ select: { labels: undefined } }, 'select must be like'],
  [{ select: { labels: { tenant: true } } }, 'invalid requirement for "tenant"'],
  [{ watches: [{ kind: ConfigMap, labels: {} }] }, 'watches[0] needs one of'],
  [{ awsEvents: [{ source: ['aws.ecr'] }] }, 'awsEvents[0]: it needs a pattern'],
  [{ awsEvents: [{ pattern: {}, match() {} }] }, 'awsEvents[0]: there is no option "match"'],
])('names the mistake in a definition (%#)', (mistake, message) => {
  const withOptions = () => defineController(ConfigMap, { name: 'a', reconcile: () => ready(), ...mistake });
  expect(typeof mistake === 'function' ? mistake : withOptions).toThrow(message);
});

it('grants impersonation only to reconcilers that ask for it, and Secrets or a wildcard to nobody', () => {
  const parts = partsOf([work, site]);
  const having = (word) =>
    parts.filter(({ rules }) => JSON.stringify(rules).includes(`"${word}"`)).map(({ name }) => name);
  expect([having('impersonate'), having('secrets'), having('*')]).toEqual([['reconcile-work'], [], []]);
  expect(new Set(parts[0].rules.flatMap(({ verbs }) => verbs))).toEqual(new Set(['list', 'watch']));
});

import { expect, it } from 'vitest';
import { applyPatches, unpackLists } from '../../lib/apply/index.ts';

const manifest = { apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name: 'a' }, spec: { n: 1, list: [1, 2] } };
const patched = (patch, target = { kind: 'Thing' }) =>
  applyPatches(unpackLists([manifest]), [{ target, patch: [patch].flat() }], 'shop')[0].raw.spec;

it.each([
  [
    { op: 'replace', path: '/spec/n', value: null },
    { n: null, list: [1, 2] },
  ],
  [
    { op: 'add', path: '/spec/list/0', value: 0 },
    { n: 1, list: [0, 1, 2] },
  ],
  [
    { op: 'add', path: '/spec/list/-', value: 3n },
    { n: 1, list: [1, 2, 3n] },
  ],
  [
    { op: 'add', path: '/spec/a~1b', value: 1 },
    { n: 1, list: [1, 2], 'a/b': 1 },
  ],
  [
    { op: 'remove', path: '/spec/list/0' },
    { n: 1, list: [2] },
  ],
  [
    { op: 'move', from: '/spec/list/0', path: '/spec/list/1' },
    { n: 1, list: [2, 1] },
  ],
  [
    { op: 'copy', from: '/spec/list', path: '/spec/n' },
    { n: [1, 2], list: [1, 2] },
  ],
  [
    { op: 'test', path: '/spec/list', value: [1, 2] },
    { n: 1, list: [1, 2] },
  ],
])('applies a patch, and leaves the shared manifest as it was (%#)', (operation, spec) => {
  expect([patched(operation), manifest.spec]).toEqual([spec, { n: 1, list: [1, 2] }]);
});

it.each([
  [
    { op: 'replace', path: '/spec/replicas', value: 1 },
    'cannot replace /spec/replicas: the manifest has no such field',
  ],
  [{ op: 'remove', path: '/spec/list/length' }, 'no such field'],
  [{ op: 'add', path: '/spec/a/b', value: 1 }, 'lacks its parent'],
  [{ op: 'add', path: '/spec/toString/call', value: 1 }, 'lacks its parent'],
  [{ op: 'add', path: '/spec/list/3', value: 1 }, 'no such place'],
  [{ op: 'add', path: '/spec/n' }, 'no value'],
  [{ op: 'test', path: '/spec/n', value: 2 }, 'another value'],
  [{ op: 'move', from: '/spec', path: '/spec/n' }, 'into itself'],
  [Array.from({ length: 40 }, (_, n) => ({ op: 'copy', from: '/spec', path: `/spec/c${n}` })), 'too large'],
])('says why a patch cannot be applied (%#)', (operation, message) => {
  expect(() => patched(operation)).toThrow(message);
});

it('matches a manifest without a namespace by the one that it will get', () => {
  const remove = { op: 'remove', path: '/spec/list' };
  expect(patched(remove, { kind: 'Thing', group: 'example.com', namespace: 'shop' })).toEqual({ n: 1 });
  expect(() => patched(remove, { kind: 'Thing', namespace: 'other' })).toThrow('Thing other/* matches no manifest');
});

import { globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { root } from './support/commands.ts';

const BELOW_ENTRY_POINTS = ['runtime', 'events', 'kube', 'queue', 'yaml', 'core'];
const MAY_IMPORT = {
  cli: [
    'local',
    'infra',
    'init',
    'testing',
    'doctor',
    'manifests',
    'worker',
    'reconcilers',
    'apply',
    'health',
    'launcher',
    ...BELOW_ENTRY_POINTS,
  ],
  testing: ['local', 'infra', 'launcher', ...BELOW_ENTRY_POINTS],
  local: ['infra', 'launcher', ...BELOW_ENTRY_POINTS],
  init: ['launcher', 'core'],
  infra: ['reconcilers', 'health', 'worker', ...BELOW_ENTRY_POINTS],
  doctor: BELOW_ENTRY_POINTS,
  worker: ['reconcilers', 'kube', 'core'],
  manifests: ['reconcilers', 'apply', 'yaml', 'core'],
  functions: BELOW_ENTRY_POINTS,
  runtime: ['kube', 'queue', 'core'],
  events: ['kube', 'queue', 'core'],
  reconcilers: ['index.ts', 'apply', 'health'],
  apply: ['health', 'core'],
  health: ['core'],
  kube: ['yaml', 'core'],
  yaml: ['core'],
  queue: ['core'],
  'index.ts': ['core'],
  core: ['package.json'],
  launcher: [],
};

const layerOf = (file) => file.replace(/^lib\//, '').split('/')[0];
const imports = globSync('{lib,functions,infra}/**/*.{ts,mjs}', { cwd: root }).flatMap((file) =>
  [
    ...readFileSync(join(root, file), 'utf8').matchAll(/(?:^(?:import|export|\}) ([^;'`]*)from |import\()'([^']+)'/gm),
  ].map(([, names = '', target]) => ({ file, target, typeOnly: names.startsWith('type ') })),
);
const packagesOf = (layer) =>
  imports
    .filter(({ file, target, typeOnly }) => layerOf(file) === layer && !target.startsWith('.') && !typeOnly)
    .map(({ target }) => target);

it('has imports that point one way', () => {
  const relative = imports.filter(({ target }) => target.startsWith('.'));
  const wrong = relative.filter(({ file, target }) => {
    const [from, to] = [layerOf(file), layerOf(join(dirname(file), target))];
    return from !== to && !MAY_IMPORT[from].includes(to);
  });
  expect(relative.length).toBeGreaterThan(200);
  expect(wrong).toEqual([]);
});

it('keeps I/O out of the core', () => {
  expect(new Set(packagesOf('core'))).toEqual(new Set(['node:crypto', 'zod']));
});

it('keeps packages out of the launcher, which runs before any is installed', () => {
  expect(packagesOf('launcher')).toContain('node:fs');
  expect(packagesOf('launcher').filter((name) => !name.startsWith('node:'))).toEqual([]);
});

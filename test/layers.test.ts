import { globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { root } from './support/commands.ts';

const BASE = ['core', 'api'];
const CLIENTS = ['secrets', 'kube', 'queue', ...BASE];
const MAY_IMPORT = {
  cli: [
    ...['testing', 'local', 'deploy', 'fleet', 'doctor', 'worker', 'reconcilers', 'apply', 'health'],
    ...['runtime', 'events', 'files', ...CLIENTS],
  ],
  testing: ['local', 'runtime', 'events', ...CLIENTS],
  local: ['deploy', 'launcher', 'events', ...CLIENTS],
  infra: ['deploy', 'runtime', 'queue', ...BASE],
  deploy: ['reconcilers', 'health', 'events', 'files', ...CLIENTS],
  functions: ['doctor', 'runtime', 'events', ...CLIENTS],
  doctor: ['runtime', 'events', ...CLIENTS],
  fleet: ['reconcilers', 'apply', 'kube', ...BASE],
  worker: ['reconcilers', 'kube', ...BASE],
  runtime: CLIENTS,
  events: CLIENTS,
  reconcilers: ['apply', 'health', 'api'],
  apply: ['health', 'api'],
  health: ['api'],
  secrets: ['kube', ...BASE],
  kube: ['files', ...BASE],
  queue: BASE,
  core: ['api', 'package.json'],
  api: [],
  files: [],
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

it('keeps I/O out of the API and the core', () => {
  expect(new Set(['api', 'core'].flatMap(packagesOf))).toEqual(new Set(['node:crypto', 'zod']));
});

it('keeps packages out of the launcher, which runs before any is installed', () => {
  expect(packagesOf('launcher')).toContain('node:fs');
  expect(packagesOf('launcher').filter((name) => !name.startsWith('node:'))).toEqual([]);
});

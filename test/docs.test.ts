import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { root } from './support/commands.ts';

const INDEX = 'docs/README.md';

const read = (file) => readFileSync(join(root, file), 'utf8');
const find = (...patterns) => globSync(patterns, { cwd: root });

/** A page without its code blocks, in which a shell comment would look like a heading. */
const proseOf = (page) => read(page).replace(/^ *```.*?^ *```/gms, '');

const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

/** A page's links into the repository. One that has only an anchor points into the page itself. */
const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    from: page,
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));

const isBroken = ({ file, anchor }) => !existsSync(join(root, file)) || (anchor && !anchorsOf(file).includes(anchor));

it('shows the very examples that the tests run', () => {
  expect(read('docs/guides/reconcilers/reconcilers.md')).toContain(read('examples/site/reconciler.ts'));
  expect(read('README.md')).toContain(read('examples/teams/controller.ts'));
});

it('links only to pages and headings that exist', () => {
  const links = find('*.md', '{docs,examples,test}/**/*.md').flatMap(linksOf);
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(isBroken)).toEqual([]);
});

it('lists every page in the index', () => {
  const listed = new Set(linksOf(INDEX).map(({ file }) => file));
  expect(find('docs/**/*.md').filter((page) => !listed.has(page))).toEqual([INDEX]);
});

it('has every page that the code names', () => {
  const mentions = find('{lib,infra}/**/*.{ts,mjs}', 'outrigger.config.ts').flatMap((from) =>
    [...read(from).matchAll(/(?<!https:\S*)\b(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g)].map(([, file, anchor]) => ({
      from,
      file,
      anchor,
    })),
  );
  expect(mentions.length).toBeGreaterThan(2);
  expect(mentions.filter(isBroken)).toEqual([]);
});

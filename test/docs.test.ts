import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { root } from './support/commands.ts';

const read = (file) => readFileSync(join(root, file), 'utf8');
const anchorsOf = (file) =>
  [...read(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

it('shows the very example that the tests run', () => {
  expect(read('docs/guides/reconcilers/reconcilers.md')).toContain(read('examples/site/reconciler.ts'));
});

it('links only to pages and headings that exist', () => {
  const links = ['README.md', ...globSync('docs/*.md', { cwd: root })].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https:)([^)#]+)#?([^)]*)\)/g)].map(([, file, anchor]) => ({
      page,
      file: join(dirname(page), file),
      anchor,
    })),
  );
  expect(links.length).toBeGreaterThan(10);
  expect(
    links.filter(({ file, anchor }) => !existsSync(join(root, file)) || (anchor && !anchorsOf(file).includes(anchor))),
  ).toEqual([]);
});

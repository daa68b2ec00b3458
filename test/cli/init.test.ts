import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { originOf } from '../../lib/cli/commands/init/origin.ts';
import { projectName } from '../../lib/cli/commands/init/project.ts';
import { outrigger, root, run } from '../support/commands.ts';
import { newFolder } from '../support/project.ts';

const dependencyOf = (project) =>
  JSON.parse(readFileSync(join(project, 'package.json'), 'utf8')).dependencies['outrigger-k8s'];

it("makes a project in the user's directory, which depends on the clone it came from", async () => {
  const cwd = newFolder();
  const { code, stdout } = await run(
    'npm',
    ['--prefix', root, 'run', '-s', 'outrigger', '--', 'init', 'My Sites', '--no-install'],
    { cwd },
  );
  expect([code, stdout]).toEqual([0, expect.stringContaining("cd 'My Sites'\n  npm install\n")]);
  expect(dependencyOf(join(cwd, 'My Sites'))).toBe(`file:${root}`);
  expect(readFileSync(join(cwd, 'My Sites/outrigger.config.ts'), 'utf8')).toContain("name: 'my-sites'");
});

it("keeps a new repository's README, and writes nothing where it would have to overwrite", async () => {
  const cwd = newFolder();
  writeFileSync(join(cwd, 'README.md'), 'mine');
  writeFileSync(join(cwd, 'package.json'), 'mine');
  expect(await outrigger(['init', '.'], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('already has package.json'),
  });
  expect(readdirSync(cwd)).toEqual(['README.md', 'package.json']);
  expect((await outrigger(['init', 'README.md'], { cwd })).stderr).toContain('is a file');
  expect((await outrigger(['init', 'new', '--from', './absent.tgz'], { cwd })).stderr).toContain('does not exist');

  mkdirSync(join(cwd, 'new'));
  writeFileSync(join(cwd, 'new/README.md'), 'mine');
  const from = 'git+file:///srv/outrigger.git#v1';
  const { stdout } = await outrigger(['init', 'new', '--no-install', '--from', from], { cwd });
  expect([stdout, readFileSync(join(cwd, 'new/README.md'), 'utf8'), dependencyOf(join(cwd, 'new'))]).toEqual([
    expect.stringContaining('Left as it was: README.md'),
    'mine',
    from,
  ]);
});

it('keeps the project when npm cannot install it, and says what to do', async () => {
  const cwd = newFolder();
  writeFileSync(join(cwd, 'broken.tgz'), 'not a tarball');
  const env = { npm_config_offline: 'true' };
  expect(await outrigger(['init', 'new', '--from', 'broken.tgz'], { cwd, env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('run it again'),
  });
  expect(existsSync(join(cwd, 'new/reconcilers/site.ts'))).toBe(true);
});

it('finds where an installed copy came from, or asks', () => {
  const home = newFolder();
  const installed = join(home, 'node_modules/outrigger-k8s');
  const record = (spec) =>
    writeFileSync(
      join(home, 'package.json'),
      `\ufeff${JSON.stringify({ devDependencies: { 'outrigger-k8s': spec } })}`,
    );
  expect(() => originOf(installed)).toThrow('--from');
  record('github:team/outrigger#v1');
  expect(originOf(installed)).toBe('github:team/outrigger#v1');
  record('file:package.tgz');
  expect(() => originOf(installed)).toThrow('does not exist');
  writeFileSync(join(home, 'package.tgz'), '');
  expect(originOf(installed)).toBe(`file:${home}/package.tgz`);
});

it.each([
  ['Café Menü', 'cafe-menu'],
  ['2024_platform.controllers-x', 'platform-control'],
  ["it's';\n$(x)", 'it-s-x'],
  ['fifteen-letters-more', 'fifteen-letters'],
  ['租户', 'controllers'],
])('names the project in %j %j', (folder, name) => {
  expect(projectName(folder)).toBe(name);
});

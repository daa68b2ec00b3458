import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { root, run } from './support/commands.ts';

/** Every file that Node loads for an import, by its package or its folder. */
async function loadedBy(specifier) {
  const script = `
    require('node:module').registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) });
    import('${specifier}');`;
  const { code, stdout, stderr } = await run(process.execPath, ['--conditions=outrigger-source', '-e', script]);
  expect(code, stderr).toBe(0);
  const files = stdout.match(/^file:.*/gm).map((url) => relative(root, fileURLToPath(url)));
  return [
    ...new Set(
      files.map((file) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file)?.[1] ?? file.split('/', 2).join('/')),
    ),
  ].sort();
}

it('loads only its own folder and zod for the reconciler API: neither CDK nor the embedded stack', async () => {
  expect(await loadedBy('outrigger-k8s')).toEqual(['lib/api', 'zod']);
});

it('loads CDK for /cdk alone, and the control plane for /testing alone', { tags: ['slow'] }, async () => {
  const heavy = async (path) =>
    (await loadedBy(`outrigger-k8s/${path}`)).filter((name) => ['aws-cdk-lib', 'lib/local'].includes(name));
  expect(await Promise.all(['cdk', 'testing', 'worker'].map(heavy))).toEqual([['aws-cdk-lib'], ['lib/local'], []]);
});

it('names no registry in the lockfile', () => {
  expect(readFileSync(join(root, 'package-lock.json'), 'utf8')).not.toContain('"resolved"');
});

it('shows the very test that is run', () => {
  const read = (file) => readFileSync(join(root, file), 'utf8');
  expect(read('docs/guides/reconcilers/testing.md')).toContain(read('examples/site/reconciler.test.ts'));
});

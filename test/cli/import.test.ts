import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { moduleOf, servedKindsOf } from '../../lib/cli/commands/import/kinds.ts';
import { foreignCrd } from '../support/cluster/foreign-crd.ts';
import { outrigger, root, run } from '../support/commands.ts';
import { newFolder } from '../support/project.ts';

const GADGETS = join(root, 'test/fixtures/gadgets.yaml');
const kindsOf = (...crds) => servedKindsOf(crds.map((value) => ({ value, where: 'crds.yaml:1' })));

const USE = `import { S3Gadget, type S3GadgetBody, S3GadgetV1beta1 } from './kinds/gadgets.ts';
const spec = (value: S3GadgetBody['spec']) => value;
spec({ size: 1 });
spec({ size: 1, tier: "it's", port: 'http', note: null, tags: { a: 'b' }, 'free-form': [1], parts: [{ id: 'a' }] });
// @ts-expect-error
spec({});
// @ts-expect-error
spec({ size: 1, tier: 'tin' });
// @ts-expect-error
spec({ size: 1, sise: 1 });
// @ts-expect-error
spec({ size: 1, tags: { a: 1 } });
console.log(JSON.stringify([S3Gadget, S3GadgetV1beta1.apiVersion]));
`;

it('writes kinds that load, with types that hold to the schema', { tags: ['slow'] }, async () => {
  const cwd = newFolder();
  expect(await outrigger(['import', GADGETS, '-o', 'kinds/gadgets.ts'], { cwd })).toMatchObject({
    code: 0,
    stdout: 'Wrote S3Gadget, S3GadgetV1beta1 to kinds/gadgets.ts.\n',
  });
  writeFileSync(join(cwd, 'use.ts'), USE);
  writeFileSync(join(cwd, 'package.json'), '{"type":"module"}');
  writeFileSync(
    join(cwd, 'tsconfig.json'),
    JSON.stringify({ extends: join(root, 'tsconfig.json'), include: ['use.ts'] }),
  );
  symlinkSync(join(root, 'node_modules'), join(cwd, 'node_modules'));
  expect(await run(join(root, 'node_modules/.bin/tsc'), [], { cwd })).toMatchObject({ code: 0, stdout: '' });
  expect(JSON.parse((await run(process.execPath, ['use.ts'], { cwd })).stdout)).toEqual([
    { apiVersion: 'theirs.example.com/v1', kind: 'S3Gadget', plural: 's3gadgets', namespaced: false },
    'theirs.example.com/v1beta1',
  ]);

  const refused = await outrigger(['import', '-', '-o', 'use.ts'], { cwd, input: readFileSync(GADGETS, 'utf8') });
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('is not from an earlier import') });
  expect(readFileSync(join(cwd, 'use.ts'), 'utf8')).toBe(USE);
});

it('tells apart the kinds that two groups share', () => {
  const crds = [foreignCrd('a-b.io', 'Cert'), foreignCrd('3scale.net', 'Cert'), foreignCrd('a-b.io', 'Issuer')];
  expect(kindsOf(...crds, crds[2]).map(({ name }) => name)).toEqual(['ABIoCert', 'Issuer', '_3scaleNetCert']);
});

it("never turns a CRD's text into code, nor follows a reference in it", async () => {
  const crd = foreignCrd('a.io', 'Cert');
  const field = { type: 'string', tsType: 'injected()', $ref: 'file:///missing', title: 'injected' };
  crd.spec.versions[0].schema.openAPIV3Schema = {
    type: 'object',
    description: '*/ escaped(); /*',
    properties: { field },
  };
  const code = (await moduleOf(kindsOf(crd))).replace(/\/\*.*?\*\//gs, '');
  expect(code).toContain('field?: string;');
  expect(code).not.toMatch(/injected|escaped/);
  crd.spec.names.plural = "certs' + injected() + '";
  expect(() => kindsOf(crd)).toThrow('crds.yaml:1: this is not a valid CRD: spec.names.plural');
});

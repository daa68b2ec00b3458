// How users' rules get from the config and from files to a verdict.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { deploymentsOf } from '../../lib/deploy/config/file.ts';
import { configOf, deploymentOf } from '../infra/synthesis.ts';
import { outrigger } from '../support/commands.ts';

const directory = mkdtempSync(join(tmpdir(), 'outrigger-rules-'));
afterAll(() => rmSync(directory, { recursive: true }));

const ruleFor = (kind, ready = 'status.n == 1') => ({ group: 'example.com', kind, ready });

describe('the config', () => {
  it("gives the functions a stage's rules before those for all stages", async () => {
    const [own, shared] = [ruleFor('A'), ruleFor('B')];
    const { settings } = await deploymentOf(configOf({ health: [own] }, { health: [shared] }));
    expect(settings.health).toEqual([own, shared]);
  });

  it('adds nothing to the settings when it has no rules', async () => {
    expect((await deploymentOf(configOf())).settings).not.toHaveProperty('health');
  });

  it.each([
    ['health[0].ready: Unexpected token', configOf({}, { health: [ruleFor('A', 'status.n ==')] })],
    ['stages.test.health[0].failed: it must give true', configOf({ health: [{ ...ruleFor('A'), failed: '1' }] })],
    ['health[0].kind: A rule never runs on a Secret', configOf({}, { health: [{ kind: 'secret', ready: 'true' }] })],
    ['health[0].group: must be an API group', configOf({}, { health: [{ ...ruleFor('A'), group: 'example.com/v1' }] })],
    ['health[0].kind: must be one word', configOf({}, { health: [ruleFor('A.')] })],
    ['health[0].faild: is not a field', configOf({}, { health: [{ ...ruleFor('A'), faild: 'true' }] })],
    ['health: may hold 64 KiB', configOf({}, { health: Array(20).fill(ruleFor('A', 'true'.padEnd(4000))) })],
  ])('is refused with %s', async (message, config) => {
    await expect(deploymentsOf(config)).rejects.toThrow(message);
  });
});

describe.concurrent('outrigger health', () => {
  const input = ['A', 'B', 'C']
    .map((kind) => JSON.stringify({ apiVersion: 'example.com/v1', kind, metadata: { name: 'x' }, status: { n: 2 } }))
    .join('\n---\n');
  const configWith = (config) => `export default ${JSON.stringify(config)};`;

  async function healthIn(files, ...args) {
    const cwd = mkdtempSync(join(directory, 'project-'));
    for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
    const result = await outrigger(['health', '-f', '-', '--json', ...args], { input, cwd });
    return { ...result, verdicts: result.code === 0 && JSON.parse(result.stdout).map(({ health }) => health) };
  }

  it("takes rules from a list and from a binding, before the project's config", async () => {
    const binding = {
      apiVersion: 'outrigger.dev/v1alpha1',
      kind: 'ResourceBinding',
      spec: { template: { health: [{ ...ruleFor('B'), failed: 'status.n > 1' }] } },
    };
    const files = {
      'list.yaml': '- {group: example.com, kind: A, ready: status.n == 2}\n',
      'binding.json': JSON.stringify(binding),
      'outrigger.config.ts': configWith(configOf({ health: [ruleFor('C')] }, { health: [ruleFor('A')] })),
    };
    const { verdicts } = await healthIn(files, '--rules', 'list.yaml', '--rules', 'binding.json');
    expect(verdicts).toEqual(['Ready', 'Failed', 'Progressing']);
  });

  it('takes the stage that is named', async () => {
    const config = { stages: { a: { health: [ruleFor('A')] }, b: { health: [ruleFor('B')] } } };
    const { verdicts } = await healthIn({ 'other.ts': configWith(config) }, '--config', 'other.ts', '--stage', 'b');
    expect(verdicts).toEqual(['Ready', 'Progressing', 'Ready']);
  });

  it('refuses a rule that does not compile, and names its place', async () => {
    const files = { 'rules.yaml': 'health:\n  - {kind: Pod, ready: "status."}\n' };
    const { code, stderr } = await healthIn(files, '--rules', 'rules.yaml');
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/rules.yaml.*health\[0\].ready: /) });
  });

  it('warns, and goes on, beside a config that does not load', async () => {
    const { verdicts, stderr } = await healthIn({ 'outrigger.config.ts': 'export default {' });
    expect(verdicts).toEqual(['Ready', 'Ready', 'Ready']);
    expect(stderr).toContain('are not used');
  });
});

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { writeCommand } from '../../lib/local/workspace.ts';
import { outrigger } from '../support/commands.ts';

const NODE_TEST = ['node', '--conditions=outrigger-source', '--test'];

it("passes the examples' own tests on the one control plane of `outrigger test`", async () => {
  // This etcd always fails, so a test file that started its own control plane would fail too.
  const broken = mkdtempSync(join(tmpdir(), 'outrigger-assets-'));
  onTestFinished(() => rmSync(broken, { recursive: true }));
  writeCommand(broken, 'etcd', ['false']);
  const runner = ['env', `KUBEBUILDER_ASSETS=${broken}`, ...NODE_TEST, 'examples/**/*.test.ts'];
  const { code, stdout, stderr } = await outrigger(['test', '--', ...runner]);
  expect([code, stdout], stderr).toEqual([0, expect.stringMatching(/pass 12\b.*fail 0\b/s)]);
});

it('lets a plain `node --test` start a control plane, and end by itself', async () => {
  const { code, stdout, stderr } = await outrigger(['exec', '--', ...NODE_TEST, 'examples/site/reconciler.test.ts']);
  expect([code, stdout], stderr).toEqual([0, expect.stringMatching(/pass 2\b.*fail 0\b/s)]);
});

it("ends with the runner's exit code, and says when there is no such runner", async () => {
  expect((await outrigger(['test', '--', 'node', '-e', 'process.exit(7)'])).code).toBe(7);
  expect(await outrigger(['exec', 'no-such-runner'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Cannot run no-such-runner'),
  });
});

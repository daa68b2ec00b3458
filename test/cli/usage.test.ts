import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it } from 'vitest';
import { liveLine } from '../../lib/cli/output/live-line.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import probe from '../fixtures/probe.ts';
import { startQueues } from '../support/aws/queues.ts';
import { outrigger } from '../support/commands.ts';

const home = mkdtempSync(join(tmpdir(), 'outrigger-cli-'));
afterAll(() => rmSync(home, { recursive: true }));

function save(name, content) {
  writeFileSync(join(home, name), content);
  return join(home, name);
}

it.each(['', 'dev', 'init', 'test', 'exec', 'demo', 'forward', 'dlq', 'dlq list', 'dlq redrive'])(
  'has help for "%s"',
  async (words) => {
    const result = await outrigger([...words.split(' ').filter(Boolean), '--help']);
    expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining(`Usage: outrigger ${words}`) });
  },
);

it.each([
  ['deploy', 'unknown command'],
  ['dev --max-attempts 0', 'whole number'],
  ['dev --redrive-every 15', 'like 30s'],
  ['dev --sweep-every 0s', 'at least 1s'],
  ['dev --clusters hub,hub', 'named twice'],
  ['dev --clusters ../x', 'not a valid cluster name'],
  ['dev --kubeconfig file', 'go together'],
  ['dev --env NAME', 'Write it like'],
  ['dev --env AWS_REGION=x', 'Choose another name'],
  ['test --context kind', 'go together'],
  ['init', 'missing required argument'],
  ['demo --context kind', 'go together'],
  ['dev --kubeconfig file --context kind --clusters a,b', 'only one name'],
  ['forward', '--cluster'],
])('exits 2 on "%s"', async (words, message) => {
  expect(await outrigger(words.split(' '))).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
});

it.each([
  ['', 'No deployment is selected'],
  [join(home, 'missing.json'), 'that stack has stopped'],
  [save('broken.json', '{'), 'Correct its JSON'],
  [save('wrong.json', '{"version":1,"name":"A B"}'), 'name: must be lower-case'],
])('exits 1 with advice when the settings are unusable (%#)', async (OUTRIGGER_SETTINGS, message) => {
  expect(await outrigger(['dlq', 'list'], { env: { OUTRIGGER_SETTINGS } })).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
});

it.each([
  [join(home, 'absent.ts'), 'There is no file'],
  [save('syntax.ts', '\nconst = 1'), 'syntax.ts:2'],
  [save('empty.ts', 'export const a = 1'), 'exports no reconciler'],
  ['lib/reconcilers/work/reconciler.ts', 'both are named "work"'],
])('refuses a reconciler file before starting anything (%#)', async (file, message) => {
  expect(await outrigger(['dev', '--dir', join(home, 'dev'), '--reconciler', file])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(message),
  });
});

it("does not overwrite a user's own env file", async () => {
  save('env', 'MINE=1');
  expect(await outrigger(['dev', '--dir', home])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is not ours'),
  });
  expect(readFileSync(join(home, 'env'), 'utf8')).toBe('MINE=1');
});

it('escapes control characters in errors, reads settings with a byte order mark, and says when SQS is down', async () => {
  await using queues = await startQueues([probe]);
  const env = {
    ...queues.server.env,
    OUTRIGGER_SETTINGS: save('settings.json', `\ufeff${JSON.stringify(queues.settings)}\r\n`),
  };
  expect((await outrigger(['dlq', 'list', '--json'], { env })).stdout).toBe('[]\n');
  const key = { reconciler: 'probe', cluster: 'hub', namespace: 'n', name: 'a' };
  const failure = { error: 'bad \x1b[2Jthing', attempts: 2, since: '2030-01-01T00:00:00Z' };
  await new Outbox(queues.sqs, 'test').deadLetter({ ...requestFor(key, 'redrive'), failure });
  expect((await outrigger(['dlq', 'list'], { env })).stdout).toBe(
    'probe n/a on hub: 2 attempts, 1 dead letter, since 2030-01-01T00:00:00Z\n  bad \ufffd[2Jthing\n',
  );
  expect(
    liveLine(JSON.stringify({ ...key, message: 'Reconciled', outcome: 'failed', detail: failure.error }), 'f'),
  ).toContain('bad \ufffd[2J');
  expect(await outrigger(['dlq', 'list', '--reconciler', 'x'], { env })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('one of: probe'),
  });
  queues.server.down = true;
  expect(await outrigger(['dlq', 'redrive'], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Check that the deployment is up'),
  });
});

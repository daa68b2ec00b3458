import { appendFileSync } from 'node:fs';
import { expect, it, vi } from 'vitest';
import { runCommand } from '../../lib/worker/process/command.ts';
import { OutputsFile } from '../../lib/worker/process/outputs-file.ts';
import { StepProgress } from '../../lib/worker/progress.ts';
import { matchesTarget } from '../../lib/worker/targets.ts';

/** A step whose progress goes nowhere. */
function stepOf(progress = new StepProgress(undefined)) {
  return {
    operation: { namespace: 'lab', name: 'op' },
    ...{ name: 'flash', kind: 'firmware', target: 'server', parameters: {}, inputs: {} },
    signal: new AbortController().signal,
    deadline: new Date(Date.now() + 60_000),
    get saved() {
      return { ...progress.fields.outputs };
    },
    save: (outputs) => progress.save(outputs),
    log: (text) => progress.log(text),
  };
}

it.each([
  ['rack7-server3', [], true],
  ['rack7-server3', ['rack8-*', 'rack7-*'], true],
  ['rack70-server3', ['rack7-*'], false],
  ['old-rack7-a', ['rack7-*'], false],
  ['rack7-a', ['rack[5-8]-{a,b}'], true],
  ['10a0b7', ['10.0.?'], false],
  ['https://bmc.lab/redfish/v1', ['https://*'], true],
  ['.hidden', ['*'], true],
  ['[fd00::1]', ['[fd00::1]'], true],
])('matches the target %s against %j: %s', (target, patterns, matches) => {
  expect(matchesTarget(target, patterns)).toBe(matches);
});

it.each([
  ['a=1\nb=x=y\n\na=2\nc=\n', { a: '2', b: 'x=y', c: '' }],
  ['\uFEFFa=1\r\nb=é\r\n', { a: '1', b: 'é' }],
  [Buffer.from('\uFEFFa=1\r\n', 'utf16le'), { a: '1' }],
])('reads the outputs file %j', (content, outputs) => {
  const step = stepOf();
  using file = new OutputsFile(step);
  appendFileSync(file.path, content);
  file.save(false);
  expect(step.saved).toEqual(outputs);
});

it('does not save a line that may be half written', () => {
  const step = stepOf();
  using file = new OutputsFile(step);
  appendFileSync(file.path, 'a=1\naddress=10.0');
  file.save(false);
  expect(step.saved).toEqual({ a: '1' });
  file.save(true);
  expect(step.saved).toEqual({ a: '1', address: '10.0' });
});

it.each([
  ['echo hunter2', /^line 2 of \$OUTRIGGER_OUTPUTS is not NAME=VALUE\. Write each output on one line\.$/],
  ['echo "a b=1"', /"a b" needs a name/],
  ['printf "big=%05000d\\n" 0', /the limit is 4096/],
])('fails a command that succeeds with the bad output of %s, and keeps those before it', async (bad, message) => {
  const step = stepOf();
  const running = runCommand(['sh', '-c', `{ echo task=7; ${bad}; } >>"$OUTRIGGER_OUTPUTS"`], step);
  await expect(running).rejects.toThrow(message);
  expect(step.saved).toEqual({ task: '7' });
});

it('runs a command where no file can be written, without a file for outputs', async ({ onTestFinished }) => {
  vi.stubEnv('TMPDIR', '/dev/null/none');
  onTestFinished(() => vi.unstubAllEnvs());
  expect(await runCommand(['sh', '-c', 'test -z "$OUTRIGGER_OUTPUTS"'], stepOf())).toEqual({ exitCode: 0 });
});

it('resolves a save only once its outputs are stored, and rejects those that never will be', async () => {
  const progress = new StepProgress({ a: '1' });
  const first = progress.save({ b: 2 });
  const { fields } = progress;
  const second = progress.save({ c: 3 });
  progress.markStored(fields);
  progress.close(new Error('Cancelled.'));
  const results = await Promise.allSettled([first, second, progress.save({ d: 4 })]);
  expect([fields.outputs, ...results.map(({ status }) => status)]).toEqual([
    { a: '1', b: '2' },
    'fulfilled',
    'rejected',
    'rejected',
  ]);
});

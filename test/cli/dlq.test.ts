import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { CreateQueueCommand, ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import { describe, it } from 'vitest';
import { shellWord } from '../../lib/core/shell.ts';
import { until } from '../../lib/local/until.ts';
import { lane, letter, MAIN, manyLetters, startDeadLetters } from '../support/aws/dead-letters.ts';
import { refusal, withSlowMoves } from '../support/aws/sqs-stand-in.ts';

/** Starts a command and collects its output. With `terminal`, it runs on a pseudo-terminal. */
function start(t, words, { terminal = false } = {}) {
  const command = [process.execPath, MAIN, ...words.split(' ')];
  const log = join(t.home, 'typescript');
  const onTerminal =
    process.platform === 'darwin'
      ? ['script', '-q', log, ...command]
      : ['script', '-qec', `exec ${command.map(shellWord).join(' ')}`, log];
  const [program, ...args] = terminal ? onTerminal : command;
  const child = spawn(program, args, { env: { ...process.env, ...t.env } });
  const running = {
    child,
    output: '',
    exited: once(child, 'close').then(([code]) => code),
    says: (text) => until(`"${text}"`, () => running.output.includes(text)),
    [Symbol.dispose]: () => void child.kill('SIGKILL'),
  };
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk) => (running.output = running.output + chunk));
  return running;
}

const namesIn = ({ stdout }) => JSON.parse(stdout).map(({ name }) => name);
const mixed = [letter('a'), letter('a', { cluster: 'edge' }), letter('b', { namespace: 'other' })];

describe.concurrent('list and show', () => {
  it('groups 2,000 dead letters by cause, so that a rare one is not buried', async ({ expect }) => {
    const common = Array.from({ length: 1999 }, (_, n) => letter(`p${n}`, { error: `n/p${n} may not get secrets` }));
    await using t = await startDeadLetters([...common, letter('rare', { error: 'quota exceeded' })]);
    const { stdout, stderr, code } = await t.cli('dlq list');
    expect(stdout).toMatch(
      /^1999 fail with the same error:\n(probe .*\n){10}and 1989 more.*\n.*\n {2}n\/p0 may not get secrets\n\n/,
    );
    expect(stdout).toMatch(/\nprobe n\/rare on hub: 3 attempts, 1 dead letter, since \S+\n {2}quota exceeded\n$/);
    expect([code, stderr]).toEqual([0, expect.not.stringContaining('incomplete')]);
    expect(new Set(namesIn(await t.cli('dlq list --json'))).size).toBe(2000);
    expect(await t.depths()).toEqual([2000, 0, 0]);
  });

  it('filters, and does not report a queue as empty when nothing matches', async ({ expect }) => {
    await using t = await startDeadLetters(mixed);
    expect(JSON.parse((await t.cli('dlq list --json --cluster hub -n n')).stdout)).toMatchObject([
      { name: 'a', cluster: 'hub' },
    ]);
    expect((await t.cli('dlq list --name c')).stdout).toContain('No match among the 3 dead letters');
  });

  it('says when it is incomplete, and when it could not make messages visible again', async ({ expect }) => {
    await using t = await startDeadLetters([letter('held'), letter('a')]);
    await t.sqs.client.send(
      new ReceiveMessageCommand({ QueueUrl: t.sqs.url(lane.deadLetters), VisibilityTimeout: 600 }),
    );
    t.standIn.on.ChangeMessageVisibilityBatch = () => refusal('AccessDenied', 'no');
    const result = await t.cli('dlq list --json');
    expect(namesIn(result)).toEqual(['a']);
    expect(result.stderr).toMatch(/1 dead letter could not be released.*\nThis list is incomplete by 1 dead letter/);
  });

  it('fails, but shows the rest, when one queue cannot be read', async ({ expect }) => {
    await using t = await startDeadLetters([letter('a')]);
    t.standIn.on.ReceiveMessage = ({ QueueUrl }) =>
      /timers/.test(QueueUrl) ? refusal('AccessDenied', 'no') : undefined;
    expect(await t.cli('dlq list')).toEqual({
      code: 1,
      stdout: expect.stringContaining('n/a on hub'),
      stderr: expect.stringMatching(/test-timers_dead: no\. Your AWS identity lacks this right/),
    });
  });

  it('releases every message on Ctrl-C', async ({ expect }) => {
    await using t = await startDeadLetters(manyLetters(200));
    using listing = start(t, 'dlq list');
    t.standIn.on.ReceiveMessage = () => void listing.child.kill('SIGINT');
    expect([await listing.exited, listing.output]).toEqual([1, expect.stringMatching(/^outrigger: Interrupted.\n$/m)]);
    expect(await t.depths()).toEqual([200, 0, 0]);
  });

  it('shows an object by its kind, and an unreadable message as text', async ({ expect }) => {
    await using t = await startDeadLetters(mixed);
    await t.add(['<html>\u009b2J'], 'junk');
    const [shown] = JSON.parse((await t.cli('dlq show Probes/b --json')).stdout);
    expect([shown.name, shown.messages.map(({ body }) => JSON.parse(body))]).toEqual(['b', [mixed[2]]]);
    expect((await t.cli('dlq show --unreadable')).stdout).toMatch(
      /^a message for probe.*\n.*not JSON.*\n.*\n {2}<html>\ufffd2J\n$/,
    );
    expect(await t.cli('dlq show probe/c')).toMatchObject({ code: 1, stderr: expect.stringContaining('No match') });
  });

  it('still reads the dead letters of a reconciler that has been removed', async ({ expect }) => {
    await using t = await startDeadLetters();
    await t.sqs.client.send(
      new CreateQueueCommand({ QueueName: 'test-old_dead.fifo', Attributes: { FifoQueue: 'true' } }),
    );
    await t.add([letter('a', { reconciler: 'old' })], undefined, 'test-old_dead.fifo');
    expect(namesIn(await t.cli('dlq list --reconciler old --json'))).toEqual(['a']);
    expect((await t.cli('dlq redrive --reconciler old')).stderr).toContain('has been removed');
  });
});

describe.concurrent('redrive', () => {
  it('moves only what matches, and on a dry run nothing', async ({ expect }) => {
    await using t = await startDeadLetters(mixed);
    expect(await t.cli('dlq redrive --name a --dry-run')).toMatchObject({
      stderr: 'Would redrive 2 dead letters. Nothing was changed.\n',
    });
    expect(await t.depths()).toEqual([3, 0, 0]);
    expect((await t.cli('dlq redrive probe/a --cluster edge')).stdout).toContain('Moved 1 dead letter');
    expect([t.sent, await t.depths()]).toMatchObject([[{ name: 'a', cluster: 'edge' }], [2, 0, 1]]);
  });

  it("moves a reconciler's dead-lettered timers too, and a listing then warns of the recent redrive", async ({
    expect,
  }) => {
    await using t = await startDeadLetters(mixed);
    await t.add([letter('mine'), letter('theirs', { reconciler: 'other' })], undefined, 'test-timers_dead');
    expect(JSON.parse((await t.cli('dlq redrive --reconciler probe --json')).stdout)).toEqual([
      { queue: lane.deadLetters, state: 'moved', letters: 3 },
      { queue: 'test-timers_dead', state: 'moved', letters: 1 },
    ]);
    const listing = await t.cli('dlq list --json');
    expect([namesIn(listing), listing.stderr]).toEqual([['theirs'], expect.stringContaining('has just run')]);
  });

  it('follows a move task at a rate, says so to a second caller, and lets a third cancel it', async ({ expect }) => {
    await using t = await startDeadLetters(manyLetters(30));
    const tasks = withSlowMoves(t.standIn);
    using first = start(t, 'dlq redrive --rate 5');
    await first.says('Redriving 30 dead letters');
    tasks[0].ApproximateNumberOfMessagesMoved = 12;
    await first.says('Moved 12 of 30 dead letters');
    expect((await t.cli('dlq redrive')).stdout).toMatch(/is already running.*none was started.*redrive --cancel/);
    expect((await t.cli('dlq redrive --cancel')).stdout).toMatch(
      /cancelled after about 12 dead letters.*\n.*within 15m/,
    );
    expect(tasks).toMatchObject([
      { Status: 'CANCELLED', MaxNumberOfMessagesPerSecond: 5, DestinationArn: expect.stringContaining(lane.queue) },
    ]);
    expect([await first.exited, first.output]).toEqual([1, expect.stringContaining('somebody cancelled')]);
    expect((await t.cli('dlq redrive --cancel')).stdout).toBe('No redrive is running.\n');
  });

  it('reports a task that fails, and says that Ctrl-C and --no-wait leave one running', async ({ expect }) => {
    await using t = await startDeadLetters(manyLetters(2));
    const tasks = withSlowMoves(t.standIn);
    using failing = start(t, 'dlq redrive');
    await failing.says('Redriving');
    Object.assign(tasks[0], { Status: 'FAILED', FailureReason: 'CouldNotDetermineMessageSource' });
    expect([await failing.exited, failing.output]).toEqual([1, expect.stringContaining('CouldNotDetermine')]);

    using interrupted = start(t, 'dlq redrive');
    await interrupted.says('Redriving');
    interrupted.child.kill('SIGINT');
    expect([await interrupted.exited, interrupted.output]).toEqual([1, expect.stringContaining('SQS goes on moving')]);
    tasks[0].Status = 'COMPLETED';
    expect(await t.cli('dlq redrive --no-wait')).toMatchObject({ code: 0, stdout: expect.stringContaining('goes on') });
    expect(tasks).toHaveLength(3);
  });
});

describe("a redrive that SQS's counts mislead", () => {
  const completed = (ApproximateNumberOfMessagesMoved) => async (input, pass) => {
    const { Results } = await pass(input);
    return { Results: Results.map((task) => ({ ...task, Status: 'COMPLETED', ApproximateNumberOfMessagesMoved })) };
  };
  it.for([
    [
      'the queue is counted as empty',
      (on) => {
        on.GetQueueAttributes = async (input, pass) => ({
          Attributes: { ...(await pass(input)).Attributes, ApproximateNumberOfMessages: '0' },
        });
      },
    ],
    [
      'the task completes without moving any',
      (on) => {
        const Results = [];
        on.StartMessageMoveTask = () => Results.push({ Status: 'COMPLETED', StartedTimestamp: 1 }) && {};
        on.ListMessageMoveTasks = () => ({ Results });
      },
    ],
    ['the task moves all and counts none', (on) => Object.assign(on, { ListMessageMoveTasks: completed(0) })],
  ])('moves and counts every dead letter when %s', async ([, mislead], { expect }) => {
    await using t = await startDeadLetters(manyLetters(4));
    mislead(t.standIn.on);
    const [result] = JSON.parse((await t.cli('dlq redrive --reconciler probe --json')).stdout);
    expect([result, await t.depths()]).toEqual([{ queue: lane.deadLetters, state: 'moved', letters: 4 }, [0, 0, 4]]);
  });
});

describe.concurrent('discard', () => {
  it('needs --yes without a terminal, and deletes only what matches', async ({ expect }) => {
    await using t = await startDeadLetters(mixed);
    expect(await t.cli('dlq discard -n other')).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
    expect((await t.cli('dlq discard -n other --dry-run --yes')).stderr).toContain('Would discard 1 dead letter');
    expect(await t.depths()).toEqual([3, 0, 0]);
    expect((await t.cli('dlq discard -n other --yes')).stdout).toContain('Discarded 1 dead letter');
    expect([namesIn(await t.cli('dlq list --json')), await t.depths()]).toEqual([
      ['a', 'a'],
      [2, 0, 0],
    ]);
  });

  it.for([
    ['Enter', '\n'],
    ['Ctrl-C', '\x03'],
    ['Ctrl-D', '\x04'],
  ])('asks on a terminal, and takes %s for no', async ([, keys], { expect }) => {
    await using t = await startDeadLetters(mixed);
    using asking = start(t, 'dlq discard', { terminal: true });
    await asking.says('[y/N]');
    asking.child.stdin.write(keys);
    expect([await asking.exited, asking.output]).toEqual([1, expect.stringContaining('Nothing was discarded')]);
    expect(await t.depths()).toEqual([3, 0, 0]);
  });

  it('hides no message while it asks, and keeps a dead letter that arrives meanwhile', async ({ expect }) => {
    await using t = await startDeadLetters(mixed);
    using asking = start(t, 'dlq discard', { terminal: true });
    await asking.says('Discard 3 dead letters from test');
    expect(await t.depths()).toEqual([3, 0, 0]);
    await t.add([letter('new')]);
    asking.child.stdin.write('y\n');
    expect([await asking.exited, namesIn(await t.cli('dlq list --json'))]).toEqual([0, ['new']]);
  });
});

it.concurrent.for([
  ['dlq discard --yes --namespace=', 'lower-case'],
  ['dlq discard --yes --name p*', 'patterns are not matched'],
  ['dlq discard --yes p0', 'not KIND/NAME'],
  ['dlq discard --yes probe/p0 --name p1', 'one or the other'],
  ['dlq redrive site/p0', 'probes.test.outrigger.dev'],
  ['dlq redrive --rate 501', 'at most 500'],
  ['dlq redrive --cancel -n n', 'only filter'],
])('exits 2 on "%s", and touches nothing', async ([words, message], { expect }) => {
  await using t = await startDeadLetters(manyLetters(1));
  expect(await t.cli(words)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  expect(await t.depths()).toEqual([1, 0, 0]);
});

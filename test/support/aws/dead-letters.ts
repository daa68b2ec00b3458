import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { groupIdOf } from '../../../lib/core/key.ts';
import { requestFor } from '../../../lib/queue/message.ts';
import { workQueues } from '../../../lib/queue/names.ts';
import probe from '../../fixtures/probe.ts';
import { root, run } from '../commands.ts';
import { startQueues } from './queues.ts';
import { startSqsStandIn } from './sqs-stand-in.ts';

export const MAIN = join(root, 'lib/cli/main.ts');
export const lane = { ...workQueues('test', 'probe'), reconciler: 'probe' };

export const letter = (name, { error = 'boom', since = '2030-01-01T00:00:00Z', ...key } = {}) => ({
  ...requestFor({ reconciler: 'probe', cluster: 'hub', namespace: 'n', name, ...key }, 'change'),
  failure: { error, attempts: 3, since },
});

export const manyLetters = (count, options?) => Array.from({ length: count }, (_, n) => letter(`p${n}`, options));

/** Queues that hold these dead letters and that nothing reads, and commands that reach them through a stand-in. */
export async function startDeadLetters(letters = [], settings = {}) {
  const queues = await startQueues([probe], { clusters: [{ name: 'hub' }, { name: 'edge' }], ...settings });
  const standIn = await startSqsStandIn(queues);
  const home = mkdtempSync(join(tmpdir(), 'outrigger-dlq-'));
  const file = join(home, 'settings.json');
  writeFileSync(file, JSON.stringify(queues.settings));
  const env = { ...standIn.env, OUTRIGGER_SETTINGS: file, KUBECONFIG: join(home, 'kubeconfig') };
  const add = (messages, group?, queue = lane.deadLetters) =>
    queues.sqs.send(
      queue,
      messages.map((message) => ({
        MessageBody: typeof message === 'string' ? message : JSON.stringify(message),
        ...(queue.endsWith('.fifo') && {
          MessageGroupId: group ?? groupIdOf(message),
          MessageDeduplicationId: randomUUID(),
        }),
      })),
    );
  for (let from = 0; from < letters.length; from += 100) await add(letters.slice(from, from + 100));
  queues.sent.length = 0;
  return {
    ...queues,
    standIn,
    home,
    env,
    add,
    cli: (words, more = {}) => run(process.execPath, [MAIN, ...words.split(' ')], { env: { ...env, ...more } }),
    /** Visible dead letters, hidden ones, and messages in the work queue. */
    async depths() {
      const [dead, work] = [await queues.sqs.readState(lane.deadLetters), await queues.sqs.readState(lane.queue)];
      return [dead.visible, dead.inFlight, work.visible];
    },
    async [Symbol.asyncDispose]() {
      standIn[Symbol.dispose]();
      await queues[Symbol.asyncDispose]();
      rmSync(home, { recursive: true });
    },
  };
}

// A process between a worker and its command. It ends the command when told to, when the worker dies, and at the
// deadline, which only a worker that is heartbeating moves on.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { messageOf } from '../../api/errors.ts';
import { endFamily } from './process-tree.ts';

export interface ToGuard {
  deadline: number;
  start?: { command: string[]; env: NodeJS.ProcessEnv; input: string };
  stop?: boolean;
}

export interface FromGuard {
  pid?: number | undefined;
  exitCode?: number;
  /** Whether it was still running when it had to stop. */
  interrupted?: boolean;
  error?: string;
}

/** Between SIGTERM and SIGKILL, unless the deadline comes first. */
const GRACE_MS = 10_000;

let deadline = 0;
const stopping = Promise.withResolvers<'stop'>();
const starting = Promise.withResolvers<NonNullable<ToGuard['start']>>();
process.on('message', (message: ToGuard) => {
  deadline = message.deadline;
  if (message.start) starting.resolve(message.start);
  if (message.stop) stopping.resolve('stop');
});
for (const event of ['disconnect', 'SIGTERM', 'SIGINT', 'SIGHUP']) process.on(event, () => stopping.resolve('stop'));

const tell = (message: FromGuard): Promise<unknown> => new Promise((resolve) => process.send?.(message, resolve));

async function guard({
  command: [program = '', ...args],
  env,
  input,
}: NonNullable<ToGuard['start']>): Promise<FromGuard> {
  if (Date.now() >= deadline) return { error: 'its time was up before its command could start.' };
  const child = spawn(program, args, {
    detached: true,
    env: { ...process.env, ...env },
    stdio: ['pipe', 'inherit', 'inherit'],
  });
  await once(child, 'spawn');
  void tell({ pid: child.pid });
  const exited = once(child, 'exit') as Promise<[number | null, NodeJS.Signals]>;
  // It need not read its input.
  child.stdin.on('error', () => {}).end(input);
  setInterval(() => Date.now() >= deadline && stopping.resolve('stop'), 50);

  const interrupted = (await Promise.race([exited, stopping.promise])) === 'stop';
  const graceEndsAt = Date.now() + GRACE_MS;
  // Also after a clean exit: what it left behind would go on acting on a target that is about to be another's.
  if (child.pid) await endFamily(child.pid, () => Math.min(graceEndsAt, deadline));
  const [code, signal] = await exited;
  return { exitCode: code ?? 128 + constants.signals[signal], interrupted };
}

const failure = (error: unknown): FromGuard => ({ error: `its command could not be run: ${messageOf(error)}` });
const order = await Promise.race([starting.promise, stopping.promise]);
if (order !== 'stop') await tell(await guard(order).catch(failure));
process.exit(0);

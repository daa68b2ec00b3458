// A process between a worker and its command. It ends the command when the worker says so, when the
// worker dies, or at the deadline. The worker moves the deadline later only while its heartbeats
// succeed, so a frozen worker's command is ended too.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { constants } from 'node:os';
import { messageOf } from '../../api/errors.ts';
import { endProcessTree } from './process-tree.ts';

interface CommandToStart {
  command: string[];
  env: NodeJS.ProcessEnv;
  input: string;
  /** The folder of the command's outputs, which the guard removes if the worker has died. */
  folder: string | undefined;
}

export interface ToGuard {
  deadline: number;
  start?: CommandToStart;
  stop?: boolean;
}

export interface FromGuard {
  pid?: number | undefined;
  exitCode?: number;
  /** Whether the command was still running when it was told to stop. */
  interrupted?: boolean;
  error?: string;
}

/** The time between SIGTERM and SIGKILL, unless the deadline comes first. */
const GRACE_MS = 10_000;

let deadline = 0;
const stopping = Promise.withResolvers<'stop'>();
const starting = Promise.withResolvers<CommandToStart>();
process.on('message', (message: ToGuard) => {
  deadline = message.deadline;
  if (message.start) starting.resolve(message.start);
  if (message.stop) stopping.resolve('stop');
});
for (const event of ['disconnect', 'SIGTERM', 'SIGINT', 'SIGHUP']) process.on(event, () => stopping.resolve('stop'));

const sendToWorker = (message: FromGuard): Promise<unknown> =>
  new Promise((resolve) => process.send?.(message, resolve));

async function guard({ command: [program = '', ...args], env, input }: CommandToStart): Promise<FromGuard> {
  if (Date.now() >= deadline) return { error: 'its time was up before its command could start.' };
  const child = spawn(program, args, {
    detached: true,
    env: { ...process.env, ...env },
    stdio: ['pipe', 'inherit', 'inherit'],
  });
  await once(child, 'spawn');
  void sendToWorker({ pid: child.pid });
  const exited = once(child, 'exit') as Promise<[number | null, NodeJS.Signals]>;
  // A command need not read its input, so a broken pipe is not an error.
  child.stdin.on('error', () => {}).end(input);
  setInterval(() => Date.now() >= deadline && stopping.resolve('stop'), 50);

  const interrupted = (await Promise.race([exited, stopping.promise])) === 'stop';
  const graceEndsAt = Date.now() + GRACE_MS;
  // This also runs after a clean exit. Processes that the command left behind would go on acting on
  // a target that another Operation is about to get.
  if (child.pid) await endProcessTree(child.pid, () => Math.min(graceEndsAt, deadline));
  const [code, signal] = await exited;
  return { exitCode: code ?? 128 + constants.signals[signal], interrupted };
}

const failure = (error: unknown): FromGuard => ({ error: `its command could not be run: ${messageOf(error)}` });
const instruction = await Promise.race([starting.promise, stopping.promise]);
if (instruction !== 'stop') {
  await sendToWorker(await guard(instruction).catch(failure));
  if (instruction.folder && !process.connected) rmSync(instruction.folder, { recursive: true, force: true });
}
process.exit(0);

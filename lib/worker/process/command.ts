// Runs a step as a command, under a guard (guard.ts) that ends it even if this process is frozen or killed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { extname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { stripVTControlCharacters } from 'node:util';
import { bounded } from '../../api/values/text.ts';
import type { Step } from '../index.ts';
import type { FromGuard, ToGuard } from './guard.ts';
import { endFamily } from './process-tree.ts';

const GUARD = join(import.meta.dirname, `guard${extname(import.meta.filename)}`);
const RENEWAL_MS = 100;
const LINE_LIMIT = 16_384;
/** Linux starts no program with a variable over 128 KiB. Standard input has the parameters all the same. */
const VARIABLE_LIMIT = 100_000;

/** Resolves only when the command and everything that it started have ended. */
export async function runCommand(command: string[], step: Step): Promise<{ exitCode: number }> {
  // In a session of its own, so that Ctrl-Z does not freeze it along with us.
  const guard = spawn(process.execPath, [GUARD], { detached: true, stdio: ['ignore', 'pipe', 'pipe', 'ipc'] });
  const tell = (message: ToGuard): void => void (guard.connected && guard.send(message, () => {}));
  const heard: FromGuard = {};
  guard.on('message', (message: FromGuard) => Object.assign(heard, message));
  const outputs = [relay(guard.stdout, step), relay(guard.stderr, step)];

  tell({ deadline: step.deadline.getTime(), start: { command, ...handoverOf(step) } });
  const renewal = setInterval(() => tell({ deadline: step.deadline.getTime(), stop: step.signal.aborted }), RENEWAL_MS);
  try {
    await Promise.all([once(guard, 'exit'), guard.connected && once(guard, 'disconnect')]);
  } finally {
    clearInterval(renewal);
  }
  if (heard.exitCode === undefined && heard.pid) await endFamily(heard.pid, () => 0);
  // A process that has slipped away may hold the pipes open for ever.
  const giveUp = setTimeout(() => [guard.stdout, guard.stderr].map((stream) => stream?.destroy()), 1000);
  await Promise.all(outputs);
  clearTimeout(giveUp);
  if (heard.exitCode === undefined) throw new Error(heard.error ?? 'the guard of its command was killed.');
  // A command may answer SIGTERM by exiting with 0, half done.
  if (heard.interrupted && heard.exitCode === 0) throw new Error('its command was told to stop.');
  return { exitCode: heard.exitCode };
}

/** Values go in variables and on standard input, never in the command line, so that no shell can act on them. */
function handoverOf({ operation, name, kind, target, parameters }: Step): { env: NodeJS.ProcessEnv; input: string } {
  const json = JSON.stringify(parameters);
  const env = {
    OUTRIGGER_TARGET: target,
    OUTRIGGER_PARAMETERS: Buffer.byteLength(json) <= VARIABLE_LIMIT ? json : undefined,
    OUTRIGGER_KIND: kind,
    OUTRIGGER_STEP: name,
    OUTRIGGER_OPERATION: operation.name,
    OUTRIGGER_NAMESPACE: operation.namespace,
  };
  return { env, input: `${JSON.stringify({ operation, name, kind, target, parameters })}\n` };
}

/** Passes each line to the step's log and to our own output. A carriage return ends a line too, as in a progress bar. */
async function relay(stream: Readable | null, step: Step): Promise<void> {
  if (!stream) return;
  let partial = '';
  const emit = (lines: string[]): void => {
    const text = lines
      .filter(Boolean)
      .map((line) => bounded(stripVTControlCharacters(line), LINE_LIMIT))
      .join('\n');
    if (!text) return;
    step.log(text);
    process.stdout.write(`${text}\n`);
  };
  stream.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = `${partial}${chunk}`.split(/[\r\n]/);
    partial = (lines.pop() ?? '').slice(0, LINE_LIMIT + 1);
    emit(lines);
  });
  await finished(stream).catch(() => {});
  emit([partial]);
}

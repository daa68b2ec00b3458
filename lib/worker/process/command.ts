// This folder runs a step as a command, for `outrigger worker`. It guarantees that neither the
// command nor anything it started is still running when the target goes to another Operation.
// - This file runs in the worker. It starts the guard, keeps it told of the deadline, and logs the
//   output.
// - `guard.ts` is a process of its own between the worker and the command, so that the command is
//   ended even if the worker is frozen or killed.
// - `process-tree.ts` finds and signals every process that the command started.
// - `outputs-file.ts` saves the outputs that the command writes.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { extname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { stripVTControlCharacters } from 'node:util';
import { bounded } from '../../api/values/text.ts';
import { inputVariablesOf, variablesOf } from '../../reconcilers/operation/outputs.ts';
import type { StepAttempt } from '../step.ts';
import type { FromGuard, ToGuard } from './guard.ts';
import { canKeepOutputs, OutputsFile } from './outputs-file.ts';
import { endProcessTree } from './process-tree.ts';

const GUARD = join(import.meta.dirname, `guard${extname(import.meta.filename)}`);
const RENEWAL_MS = 100;
const LINE_LIMIT = 16_384;
/**
 * Linux refuses to start a program with an environment variable over 128 KiB. Larger parameters and
 * inputs are passed only on standard input.
 */
const VARIABLE_LIMIT = 100_000;

/**
 * Resolves only when the command and everything that it started have ended. `prefix` goes before each
 * line of the command in the worker's own output.
 */
export async function runCommand(command: string[], step: StepAttempt, prefix = ''): Promise<{ exitCode: number }> {
  using outputsFile = canKeepOutputs() ? new OutputsFile(step) : undefined;
  // The guard gets a session of its own, so that Ctrl-Z does not freeze it along with the worker.
  const guard = spawn(process.execPath, [GUARD], { detached: true, stdio: ['ignore', 'pipe', 'pipe', 'ipc'] });
  const sendToGuard = (message: ToGuard): void => void (guard.connected && guard.send(message, () => {}));
  const guardState: FromGuard = {};
  guard.on('message', (message: FromGuard) => Object.assign(guardState, message));
  const relays = [relay(guard.stdout, step, prefix), relay(guard.stderr, step, prefix)];

  const start = { command, folder: outputsFile?.folder, ...commandInputOf(step, outputsFile?.path) };
  sendToGuard({ deadline: step.deadline.getTime(), start });
  const renewal = setInterval(() => {
    sendToGuard({ deadline: step.deadline.getTime(), stop: step.signal.aborted });
    try {
      outputsFile?.save(false);
    } catch {
      // A bad output is no reason to stop a flash halfway. It fails the step once the command has ended.
    }
  }, RENEWAL_MS);
  try {
    await Promise.all([once(guard, 'exit'), guard.connected && once(guard, 'disconnect')]);
  } finally {
    clearInterval(renewal);
  }
  // If the guard was killed, the command may still be running, and is killed from here.
  if (guardState.exitCode === undefined && guardState.pid) await endProcessTree(guardState.pid, () => 0);
  // A daemon that has left the process tree may hold the pipes open for ever.
  const giveUp = setTimeout(() => [guard.stdout, guard.stderr].map((stream) => stream?.destroy()), 1000);
  await Promise.all(relays);
  clearTimeout(giveUp);
  const hasSucceeded = guardState.exitCode === 0 && !guardState.interrupted;
  try {
    outputsFile?.save(hasSucceeded);
  } catch (error) {
    // A command that has failed is better explained by its own exit code.
    if (hasSucceeded) throw error;
  }
  if (guardState.exitCode === undefined) throw new Error(guardState.error ?? 'the guard of its command was killed.');
  // A command may respond to SIGTERM by exiting with 0 while its work is half done.
  if (guardState.interrupted && guardState.exitCode === 0) throw new Error('its command was told to stop.');
  return { exitCode: guardState.exitCode };
}

/**
 * The step's values go in environment variables and on standard input. They never go in the command
 * line, where a shell could interpret them.
 */
function commandInputOf(step: StepAttempt, outputsPath: string | undefined): { env: NodeJS.ProcessEnv; input: string } {
  const { operation, name, kind, target, parameters, attempt, inputs, saved, failedStep } = step;
  const variables = {
    OUTRIGGER_TARGET: target,
    OUTRIGGER_PARAMETERS: JSON.stringify(parameters),
    OUTRIGGER_KIND: kind,
    OUTRIGGER_STEP: name,
    OUTRIGGER_OPERATION: operation.name,
    OUTRIGGER_NAMESPACE: operation.namespace,
    OUTRIGGER_ATTEMPT: String(attempt),
    OUTRIGGER_FAILED_STEP: failedStep ?? '',
    OUTRIGGER_OUTPUTS: outputsPath,
    ...inputVariablesOf(inputs),
    ...variablesOf('OUTRIGGER_SAVED', Object.entries(saved)),
  };
  const fitting = Object.entries(variables).filter(([, value = '']) => Buffer.byteLength(value) <= VARIABLE_LIMIT);
  const input = { operation, name, kind, target, parameters, attempt, inputs, saved, failedStep };
  return { env: Object.fromEntries(fitting), input: `${JSON.stringify(input)}\n` };
}

/**
 * Passes each line to the step's log and to our own output. A carriage return ends a line too, as
 * in a progress bar.
 */
async function relay(stream: Readable | null, step: StepAttempt, prefix: string): Promise<void> {
  if (!stream) return;
  let partial = '';
  const emit = (lines: string[]): void => {
    const clean = lines.filter(Boolean).map((line) => bounded(stripVTControlCharacters(line), LINE_LIMIT));
    if (!clean.some(Boolean)) return;
    step.log(clean.join('\n'));
    process.stdout.write(clean.map((line) => `${prefix}${line}\n`).join(''));
  };
  stream.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = `${partial}${chunk}`.split(/[\r\n]/);
    partial = (lines.pop() ?? '').slice(0, LINE_LIMIT + 1);
    emit(lines);
  });
  await finished(stream).catch(() => {});
  emit([partial]);
}

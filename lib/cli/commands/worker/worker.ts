import { accessSync, constants, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { oneLine } from '../../../api/values/text.ts';
import { runWorker, type WorkerOptions } from '../../../worker/index.ts';
import { runCommand } from '../../../worker/process/command.ts';
import { canKeepOutputs } from '../../../worker/process/outputs-file.ts';
import { UsageError } from '../../arguments.ts';
import { interruption } from '../../interruption.ts';

export async function worker(command: string[], options: WorkerOptions): Promise<void> {
  const [program = ''] = command;
  // The program is checked before any step is claimed, or a mistyped name would fail every
  // Operation that is waiting.
  if (!canRun(program)) throw new UsageError(`Cannot run "${program}": no such program, or it is not executable.`);
  const onMessage = (message: string): void => console.error(oneLine(message));
  if (!canKeepOutputs()) {
    onMessage(`Steps cannot give outputs, because ${tmpdir()} is not writable. Set TMPDIR to a folder that is.`);
  }
  // The lines of commands that run at once are mixed, so each says whose it is.
  const isMixed = (options.concurrency ?? 1) > 1;
  await runWorker({ ...options, signal: interruption(), onMessage }, (step) =>
    runCommand(command, step, isMixed ? `[${step.operation.name}/${step.name}] ` : ''),
  );
}

function canRun(program: string): boolean {
  const directories = (process.env.PATH ?? '').split(delimiter);
  const candidates = program.includes('/') ? [program] : directories.map((directory) => join(directory, program));
  return candidates.some((path) => {
    try {
      accessSync(path, constants.X_OK);
      return statSync(path).isFile();
    } catch {
      return false;
    }
  });
}

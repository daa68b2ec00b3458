import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { oneLine } from '../../../api/values/text.ts';
import { runWorker, type WorkerOptions } from '../../../worker/index.ts';
import { runCommand } from '../../../worker/process/command.ts';
import { UsageError } from '../../arguments.ts';
import { interruption } from '../../interruption.ts';

export async function worker(command: string[], options: WorkerOptions): Promise<void> {
  const [program = ''] = command;
  // The program is checked before any step is claimed, or a mistyped name would fail every
  // Operation that is waiting.
  if (!canRun(program)) throw new UsageError(`Cannot run "${program}": no such program, or it is not executable.`);
  const onMessage = (message: string): void => console.error(oneLine(message));
  await runWorker({ ...options, signal: interruption(), onMessage }, (step) => runCommand(command, step));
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

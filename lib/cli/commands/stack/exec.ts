import { spawn } from 'node:child_process';
import { addAbortListener, once } from 'node:events';
import { constants } from 'node:os';
import { delimiter, dirname } from 'node:path';
import { messageOf } from '../../../api/errors.ts';
import { oneLine } from '../../../api/values/text.ts';
import { interruption } from '../../interruption.ts';

interface RunOptions {
  env?: Record<string, string>;
  cwd?: string;
  signal?: AbortSignal;
}

/**
 * Runs a command in our terminal, with the Node that we run on first on its `PATH`. Resolves to its
 * exit code, which as in a shell is 128 plus the signal's number if it was killed.
 */
export async function runOnOurNode(
  [program = '', ...args]: string[],
  { env, cwd, signal = interruption() }: RunOptions = {},
): Promise<number> {
  const PATH = [dirname(process.execPath), process.env.PATH].join(delimiter);
  const child = spawn(program, args, { cwd, stdio: 'inherit', env: { ...process.env, ...env, PATH } });
  using _ = addAbortListener(signal, () => child.kill('SIGTERM'));
  const [code, killedBy] = await once(child, 'exit').catch((error: unknown) => {
    throw new Error(`Cannot run ${oneLine(program)}: ${messageOf(error)}. Check that it is installed and on PATH.`);
  });
  return code ?? 128 + constants.signals[killedBy as NodeJS.Signals];
}

export async function exec(command: string[]): Promise<void> {
  process.exitCode = await runOnOurNode(command);
}

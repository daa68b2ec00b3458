import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

export const root = join(import.meta.dirname, '../..');
export const OUTRIGGER = join(root, 'lib/launcher/outrigger.mjs');

/** Runs a program to its end, whatever its exit code. */
export function run(program, args, { env = {}, input = '', cwd = root } = {}) {
  return new Promise<{ code: number; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(program, args, { cwd, env: { ...process.env, ...env } }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? error?.signal ?? 0, stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

export const outrigger = (args, options?) => run(process.execPath, [OUTRIGGER, ...args], options);

/** Starts the command as a user would, and interrupts it at the end of the test. */
export function startOutrigger(args, env = {}) {
  const child = spawn(process.execPath, [OUTRIGGER, ...args], { cwd: root, env: { ...process.env, ...env } });
  const command = { child, output: '', exited: once(child, 'exit').then(([code]) => code) };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      command.output += chunk;
    });
  }
  onTestFinished(async () => {
    child.kill('SIGINT');
    await command.exited;
  });
  return command;
}

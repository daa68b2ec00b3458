import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { ConfigError, messageOf } from '../api/errors.ts';
import { shellWord } from '../core/shell.ts';

/** The files of one running stack. */
export interface Workspace {
  /** A private temporary folder for keys, data and bundles. It is removed when the stack stops. */
  scratch: string;
  /** The folder for logs. It outlives the stack if the user chose the directory. */
  logs: string;
  envFile: string;
  /** The paths to remove when the stack stops. */
  leftovers: string[];
}

const ENV_HEADER = '# Written by outrigger dev. Source it to point kubectl and outrigger at the stack.';

/**
 * Locks a directory for one stack, or makes a temporary one. No file of the user's in it is
 * overwritten.
 */
export function openWorkspace(directory: string | undefined): Workspace {
  const locked = directory === undefined ? undefined : lockDirectory(resolve(directory));
  const scratch = mkdtempSync(join(tmpdir(), 'outrigger-'));
  const home = locked?.home ?? scratch;
  const [logs, envFile] = [join(home, 'logs'), join(home, 'env')];
  mkdirSync(logs, { recursive: true });
  return { scratch, logs, envFile, leftovers: [envFile, scratch, ...(locked ? [locked.lock] : [])] };
}

function lockDirectory(home: string): { home: string; lock: string } {
  const [lock, envFile] = [join(home, 'outrigger.pid'), join(home, 'env')];
  const refuse = (problem: string): never => {
    throw new ConfigError(`${problem} Choose another directory with --dir.`);
  };
  try {
    mkdirSync(home, { recursive: true });
    if (existsSync(lock)) {
      const pid = Number(readFileSync(lock, 'utf8'));
      if (isAlive(pid)) refuse(`Another stack (process ${pid}) is using ${home}.`);
      rmSync(lock);
    }
    if (readdirSync(home).includes('env') && !readFileSync(envFile, 'utf8').startsWith(ENV_HEADER)) {
      refuse(`${envFile} is not ours, and would be overwritten.`);
    }
    // Scripts wait for the env file as the sign that the stack is ready, so one from an earlier run
    // must go.
    rmSync(envFile, { force: true });
    writeFileSync(lock, String(process.pid), { flag: 'wx' });
    return { home, lock };
  } catch (error) {
    if (error instanceof ConfigError) throw error;
    return refuse(`Cannot use ${home}: ${messageOf(error)}.`);
  }
}

function isAlive(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

/** Either of these variables would interfere with the stack's dummy AWS keys, so they are unset. */
export const CONFLICTING_VARIABLES: string[] = ['AWS_PROFILE', 'AWS_SESSION_TOKEN'];

/** Shell lines that export the variables, and put a folder first on PATH. */
export function envScript(variables: Record<string, string>, bin: string): string {
  return [
    ENV_HEADER,
    `unset ${CONFLICTING_VARIABLES.join(' ')}`,
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${shellWord(value)}`),
    `export PATH=${shellWord(bin)}:"$PATH"`,
    '',
  ].join('\n');
}

/** Writes a shell script called `name` that runs `words`, followed by the script's own arguments. */
export function writeCommand(bin: string, name: string, words: string[]): void {
  mkdirSync(bin, { recursive: true });
  writeFileSync(join(bin, name), `#!/bin/sh\nexec ${words.map(shellWord).join(' ')} "$@"\n`, { mode: 0o755 });
}

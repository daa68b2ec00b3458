// Runs the real `helm` and `kustomize`, so that a chart means here what it means to its author.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { ConfigError } from '../../../api/errors.ts';
import type { Warn } from '../../../kube/yaml/read.ts';
import { findProgram } from '../../../launcher/programs.mjs';
import { CONTENT_BYTE_LIMIT } from '../../../reconcilers/bundle/resource.ts';

/** Resolves to what the program prints. What it says on standard error is passed to `warn`, line by line. */
export async function runRenderer(program: 'helm' | 'kustomize', args: string[], warn: Warn): Promise<Buffer> {
  const path = await findProgram(program);
  // A template that formats a date must not depend on where it is rendered.
  const options = { encoding: 'buffer', maxBuffer: CONTENT_BYTE_LIMIT, env: { ...process.env, TZ: 'UTC' } } as const;
  try {
    const { stdout, stderr } = await promisify(execFile)(path, args, options);
    for (const line of stderr.toString().split('\n')) if (line.trim()) warn(`${program}: ${line}`);
    return stdout;
  } catch (error) {
    const { code, stderr, message } = error as NodeJS.ErrnoException & { stderr?: Buffer };
    if (code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') {
      throw new ConfigError(
        `${program} prints more than ${CONTENT_BYTE_LIMIT / 1e6} MB, which is the most that a binding holds. Split it into several.`,
      );
    }
    throw new ConfigError(`${program} ${args[0]} failed:\n${stderr?.toString().trim() || message}`);
  }
}

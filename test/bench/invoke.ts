// Runs a function's bundle for one request in a process of its own, as Lambda would, to see its memory.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { recordOf } from '../support/runtime.ts';

/** Lambda starts Node with these for a function of 512 MB. */
const LAMBDA_FLAGS = ['--max-semi-space-size=25', '--max-old-space-size=461'];
const INVOKE = `
  const { handler } = await import(process.argv[1]);
  const deadline = Date.now() + 900_000;
  await handler(JSON.parse(process.argv[2]), { getRemainingTimeInMillis: () => deadline - Date.now() });
  const status = process.getBuiltinModule('fs').readFileSync('/proc/self/status', 'utf8');
  console.error(status.split('VmHWM:')[1].split('kB')[0]);
  process.exit();`;

export async function invokeAlone(code, env, request) {
  const record = recordOf(request);
  const args = [...LAMBDA_FLAGS, '--input-type=module', '-e', INVOKE, code, JSON.stringify({ Records: [record] })];
  const startedAt = performance.now();
  const { stderr } = await promisify(execFile)(process.execPath, args, { env });
  return {
    megabytes: (Number(stderr.trim().split('\n').at(-1)) * 1024) / 1e6,
    seconds: (performance.now() - startedAt) / 1000,
  };
}

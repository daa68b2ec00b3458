import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { freePort, LOOPBACK } from '../../lib/local/process/ports.ts';
import { until } from '../../lib/local/until.ts';

/** Runs a function, as its template describes it, under Lambda's runtime interface emulator and client. */
export async function startEmulator(tools, asset, { FunctionName, Handler, Timeout, MemorySize, Environment }, awsEnv) {
  const [front, runtimeApi] = [`${LOOPBACK}:${await freePort()}`, `${LOOPBACK}:${await freePort()}`];
  const env = {
    ...awsEnv,
    ...Object.fromEntries(
      Object.entries(Environment.Variables).map(([name, value]) => [name, value.replace('/var/task', asset)]),
    ),
    LAMBDA_TASK_ROOT: asset,
    _HANDLER: Handler,
    AWS_LAMBDA_FUNCTION_NAME: FunctionName,
    AWS_LAMBDA_FUNCTION_TIMEOUT: String(Timeout),
    AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(MemorySize),
  };
  const client = ['--require', join(import.meta.dirname, 'add-on.cjs'), join(tools, 'package/index.mjs'), Handler];
  // Without both addresses the emulator listens on every interface.
  const addresses = ['--runtime-interface-emulator-address', front, '--runtime-api-address', runtimeApi];
  const child = spawn(join(tools, 'bin/aws-lambda-rie'), [...addresses, process.execPath, ...client], {
    env,
    cwd: asset,
  });
  const closed = once(child, 'exit');
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      output += chunk;
    });
  }
  const withOutput = (error) => Promise.reject(new Error(`${FunctionName}: ${error.message}\n${output}`));
  return {
    async invoke(event) {
      await until('the emulator', () => fetch(`http://${front}/`), { timeoutMs: 30_000 }).catch(withOutput);
      const url = `http://${front}/2015-03-31/functions/function/invocations`;
      const request = { method: 'POST', body: JSON.stringify(event), signal: AbortSignal.timeout(60_000) };
      return fetch(url, request)
        .then((response) => response.json())
        .catch(withOutput);
    },
    logs: (pattern) =>
      until(`the log to show ${pattern}`, () => pattern.test(output), { timeoutMs: 10_000 }).catch(withOutput),
    async [Symbol.asyncDispose]() {
      child.kill('SIGTERM');
      await closed;
    },
  };
}

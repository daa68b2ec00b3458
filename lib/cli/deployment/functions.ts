import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { partName } from '../../deploy/names.ts';
import type { FunctionClient } from '../../doctor/check.ts';
import type { OpenDeployment } from './deployment.ts';

/** Long enough for a function's default time-out of 60 s, and a cold start. */
const TIMEOUT_MS = 75_000;

/** A client that puts questions to the deployment's functions by invoking them. */
export function createFunctionClient(
  { settings, aws }: OpenDeployment,
  timeoutMs: number = TIMEOUT_MS,
): FunctionClient {
  const client = new LambdaClient({ ...aws });
  const nameOf = (part: string): string => partName(settings.name, part);
  return {
    nameOf,
    async ask(part, question) {
      const command = new InvokeCommand({ FunctionName: nameOf(part), Payload: JSON.stringify(question) });
      const { Payload, FunctionError } = await client.send(command, { abortSignal: AbortSignal.timeout(timeoutMs) });
      const answer = JSON.parse(Payload?.transformToString() || 'null');
      // Lambda answers 200 even when the function threw, and reports that in `FunctionError`.
      if (FunctionError)
        throw Object.assign(new Error(answer?.errorMessage ?? FunctionError), { name: 'FunctionError' });
      return answer;
    },
  };
}

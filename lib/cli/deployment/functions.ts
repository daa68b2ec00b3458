import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { partName } from '../../deploy/names.ts';
import type { FunctionClient } from '../../doctor/check.ts';
import type { OpenDeployment } from './deployment.ts';

/** A function's own time-out, by default, and a cold start. */
const TIMEOUT_MS = 75_000;

export function functionsOf({ settings, aws }: OpenDeployment, timeoutMs: number = TIMEOUT_MS): FunctionClient {
  const client = new LambdaClient({ ...aws });
  const nameOf = (part: string): string => partName(settings.name, part);
  return {
    nameOf,
    async ask(part, question) {
      const command = new InvokeCommand({ FunctionName: nameOf(part), Payload: JSON.stringify(question) });
      const { Payload, FunctionError } = await client.send(command, { abortSignal: AbortSignal.timeout(timeoutMs) });
      const answer = JSON.parse(Payload?.transformToString() || 'null');
      // A function that fails is still a 200.
      if (FunctionError)
        throw Object.assign(new Error(answer?.errorMessage ?? FunctionError), { name: 'FunctionError' });
      return answer;
    },
  };
}

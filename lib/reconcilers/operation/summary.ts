// Puts an Operation's status into words, for its `Ready` condition and for `outrigger run`. It is pure.
import { counted } from '../../api/index.ts';
import { openSince } from './protocol.ts';
import type { OperationObject, StepStatus } from './resource.ts';
import { type OperationState, specOf } from './state.ts';

export interface OperationSummary {
  reason: string;
  message: string;
}

/** The verdict of a finished Operation. The first failure gives the reason, and leads the message. */
export function summarizeVerdict({ phase, steps }: OperationState): OperationSummary {
  if (phase === 'Succeeded') return { reason: 'Succeeded', message: `${counted(steps.length, 'step')} succeeded.` };
  const { reason = 'StepFailed' } = steps.find(({ state }) => state === 'Failed') ?? {};
  return { reason, message: describeFailures(steps).join('\n') };
}

/** What an active Operation waits for, given the step that has the turn, and what has failed so far. */
export function summarizeProgress(
  operation: OperationObject,
  { steps }: OperationState,
  step: StepStatus,
): OperationSummary {
  const { reason, message } = summarizeStep(operation, step);
  return { reason, message: [message, ...describeFailures(steps)].join('\n') };
}

function summarizeStep(operation: OperationObject, step: StepStatus): OperationSummary {
  const { name, worker, attempt = 1, retryAt, lastFailure } = step;
  const { kind, retries = 0 } = specOf(operation, step);
  if (step.state === 'Active') {
    const again = attempt > 1 ? `, attempt ${attempt} of ${retries + 1}` : '';
    return { reason: 'Running', message: `Worker ${worker} is running step ${name}${again}.` };
  }
  if (openSince(step)) {
    const versions = step.offeredAt ? ' that are newer than version 0.1.0' : '';
    return { reason: 'WaitingForWorker', message: `Step ${name} is open to workers of kind ${kind}${versions}.` };
  }
  if (retryAt) {
    const message = `Step ${name} is tried again at ${retryAt}. Attempt ${attempt} of ${retries + 1} failed: ${lastFailure}`;
    return { reason: 'BackingOff', message };
  }
  return { reason: 'Stopping', message: `Step ${name} opens once the interrupted worker has stopped.` };
}

function describeFailures(steps: readonly StepStatus[]): string[] {
  return steps
    .filter(({ state }) => state === 'Failed')
    .map(({ name, attempt = 1, message = 'its worker gave no reason.' }, index) => {
      const attempts = attempt > 1 ? ` after ${attempt} attempts` : '';
      return `Step ${name} ${index > 0 ? 'also ' : ''}failed${attempts}: ${message}`;
    });
}

// A worker for operation.yaml, as a program. The sleeps stand in for calls to a server's BMC.
import { setTimeout as sleep } from 'node:timers/promises';
import { runWorker } from 'outrigger-k8s/worker';

const stopping = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stopping.abort());

const options = { kind: ['power', 'firmware', 'inventory'], target: 'rack7-*', concurrency: 4 };

await runWorker({ ...options, signal: stopping.signal, onMessage: console.log }, async (step) => {
  step.log(`Running ${step.kind} on ${step.target} with ${JSON.stringify(step.parameters)}`);
  if (step.kind === 'inventory') step.log(`Recorded BIOS ${step.inputs.bios?.version}`);
  // A retry finds the task that an earlier attempt started, and only waits for it.
  if (step.kind === 'firmware' && !step.saved.task) await step.save({ task: 'JID_4711' });
  // Pass the signal to everything that acts on the target. To fail the attempt, throw.
  await sleep(200, undefined, { signal: step.signal });
  if (step.kind === 'firmware') await step.save({ version: step.parameters.version });
});

// The worker client, published as outrigger-k8s/worker. A worker runs wherever it can reach the
// targets of Operations, and talks only to the Kubernetes API server.
// - `worker.ts` watches Operations for an open step of the worker's kinds, on the targets that
//   `targets.ts` chooses.
// - `run.ts` runs one attempt at a step: it claims it, calls the handler, sends heartbeats and
//   reports the result. `progress.ts` holds its log and outputs until they are in status.
// - `claim.ts` makes the writes to the Operation.
// - `time-limit.ts` stops the work at the step's timeout, and `heartbeat-deadline.ts` when heartbeats
//   no longer reach the cluster. `clock.ts` corrects their times for a wrong clock.
// - `process/` is the handler of `outrigger worker`, which runs a command for each step.
export type { AttemptHandler, Step, StepAttempt, StepHandler, StepResult } from './step.ts';
export { runWorker, type WorkerOptions } from './worker.ts';

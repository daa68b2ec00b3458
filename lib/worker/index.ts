// The worker client, published as outrigger-k8s/worker. A worker runs wherever it can reach the
// targets of Operations, and talks only to the Kubernetes API server.
// - `worker.ts` watches Operations for an open step of the worker's kinds.
// - `run.ts` runs one step: it claims it, calls the handler, sends heartbeats and reports the
//   result.
// - `claim.ts` makes the writes to the Operation.
// - `heartbeat-deadline.ts` stops the work when heartbeats no longer reach the cluster, and
//   `clock.ts` corrects their times for a wrong clock.
// - `process/` is the handler of `outrigger worker`, which runs a command for each step.
export type { Step, StepHandler } from './step.ts';
export { runWorker, type WorkerOptions } from './worker.ts';

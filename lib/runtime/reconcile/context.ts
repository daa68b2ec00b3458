// The `Context` that a reconciler is called with.
import type { Context } from '../../api/context.ts';
import { ConfigError } from '../../api/errors.ts';
import { fleetOf } from '../../core/settings.ts';
import { retryAt, withFields } from '../../core/status.ts';
import { childrenOf } from './children.ts';
import { InterruptedError, type Interruptions } from './interruption.ts';
import type { ObjectWriter } from './object-writer.ts';
import { currentTime, type ReconcileRun, scopeOf } from './run.ts';
import { targetOf } from './target.ts';

/** `onStatusSaved` is called each time that `saveStatus` has changed the stored status. */
export function contextOf(
  run: ReconcileRun,
  writer: ObjectWriter,
  interruptions: Interruptions,
  onStatusSaved: () => void,
): Context {
  const { environment, reconciler, cluster, key, log, deadline } = run;
  const { status, metadata } = writer.object;
  const scope = scopeOf(run, deadline.work);
  const kube = cluster.client(scope);
  return {
    key,
    kube,
    log,
    signal: deadline.work,
    fleet: fleetOf(environment.settings),
    healthRules: environment.settings.health ?? [],
    now: () => currentTime(run),
    remainingMs: deadline.remainingMs,
    attempt: (retryAt(status, metadata.generation)?.attempts ?? 0) + 1,
    children: childrenOf(writer.object, key, reconciler.owns, kube),
    event: (event) => void run.events.push(event),
    alert: (reason, message) => void run.alerts.push({ reason, message }),
    measure: (name, value) => environment.telemetry.count(name, value, reconciler.name),

    target(choice) {
      if (!reconciler.impersonates) {
        throw new ConfigError(`Reconciler "${reconciler.name}" needs impersonates: true to use target().`);
      }
      const target = targetOf(environment, key, choice, scope);
      if (run.isPaused(target.cluster)) {
        throw new InterruptedError(interruptions.record({ type: 'fleetPaused', cluster: target.cluster }));
      }
      return target;
    },

    async saveStatus(fields) {
      const result = await writer.writeStatus(kube, (current) => withFields(current, fields));
      if (result.type === 'written') onStatusSaved();
      // Reconcilers rely on this to stop: what follows a save may assume that the save landed.
      else if (result.type !== 'unchanged') throw new InterruptedError(result);
    },
  };
}

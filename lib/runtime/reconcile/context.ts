// The `Context` that a reconciler is called with. Every way in which it lets the reconciler write
// to a cluster goes through the attempt's `WriteGate`.
import type { Context } from '../../api/context.ts';
import { ConfigError } from '../../api/errors.ts';
import { fleetOf } from '../../core/settings.ts';
import { retryAt, withFields } from '../../core/status.ts';
import { childrenOf } from './children.ts';
import { InterruptedError, type WriteGate } from './interruption.ts';
import type { ObjectWriter } from './object-writer.ts';
import { currentTime, type ReconcileRun, scopeOf } from './run.ts';
import { targetOf } from './target.ts';

/** `onStatusSaved` is called each time that `saveStatus` has changed the stored status. */
export function contextOf(
  run: ReconcileRun,
  writer: ObjectWriter,
  gate: WriteGate,
  onStatusSaved: () => void,
): Context {
  const { environment, reconciler, cluster, key, log, deadline } = run;
  const { status, metadata } = writer.object;
  const scope = scopeOf(run, deadline.work);
  const kube = gate.guardClient(cluster.client(scope));
  const children = childrenOf(writer.object, key, reconciler.owns, kube);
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
    // `kube` already refuses their writes. The second guard keeps the refusal of a call that the
    // reconciler has not awaited from counting as an unhandled rejection.
    children: {
      ...children,
      apply: (kind, child) => gate.guard(() => children.apply(kind, child)),
      delete: (kind, name) => gate.guard(() => children.delete(kind, name)),
      prune: () => gate.guard(() => children.prune()),
    },
    alert: (reason, message) => void run.alerts.push({ reason, message }),
    measure: (name, value) => environment.telemetry.count(name, value, reconciler.name),

    event(event) {
      if (!gate.interruption) run.events.push(event);
    },

    target(choice) {
      if (!reconciler.impersonates) {
        throw new ConfigError(`Reconciler "${reconciler.name}" needs impersonates: true to use target().`);
      }
      const target = targetOf(environment, key, choice, scope);
      if (run.isPaused(target.cluster)) {
        throw new InterruptedError(gate.close({ type: 'fleetPaused', cluster: target.cluster }));
      }
      return {
        ...target,
        asAccount: gate.guardClient(target.asAccount),
        asController: gate.guardClient(target.asController),
      };
    },

    saveStatus: (fields) =>
      gate.guard(async () => {
        const result = await writer.writeStatus(kube, (current) => withFields(current, fields));
        if (result.type === 'written') onStatusSaved();
        // Reconcilers rely on this to stop: what follows a save may assume that the save landed.
        else if (result.type !== 'unchanged') throw new InterruptedError(result);
      }),
  };
}

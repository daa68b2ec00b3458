// The `Context` that a reconciler is called with.
import { findCondition } from '../../api/conditions.ts';
import type { ChildChanges, Children, Context, Target, TargetChoice } from '../../api/context.ts';
import { isController } from '../../api/controller.ts';
import { ConfigError } from '../../api/errors.ts';
import { resourceName } from '../../api/object.ts';
import { fleetOf } from '../../core/settings.ts';
import { retryAt, withFields } from '../../core/status.ts';
import { alarmReaderOf } from './alarm-reader.ts';
import { warnOfDroppedFields } from './dropped-fields.ts';
import { InterruptedError } from './interruption.ts';
import type { StatusStore } from './object-writer.ts';
import type { ReconciledObject } from './read-object.ts';
import { currentTime, type ReconcileRun, scopeOf } from './run.ts';
import { reachableCluster, targetOf } from './target.ts';

export const NO_STATUS =
  'A controller has no status of its own. To write to the object, use context.kube, and add that right to rules.';

/** `onStatusSaved` is called each time that `saveStatus` has changed the stored status. */
export function contextOf(
  run: ReconcileRun,
  { store, interruptions }: ReconciledObject,
  children: Children,
  onStatusSaved: () => void,
): Context {
  const { environment, reconciler, cluster, key, log, deadline } = run;
  const scope = scopeOf(run, deadline.work);
  const kube = cluster.client(scope);
  const target = (choice: TargetChoice | { cluster: string }): Pick<Target, 'cluster' | 'asController'> => {
    const isAccount = 'serviceAccountName' in choice;
    if (isAccount ? !reconciler.impersonates : reconciler.reach !== 'fleet') {
      const needs = isAccount ? 'impersonates: true to use target()' : "reach: 'fleet' to use target() with no account";
      throw new ConfigError(`Reconciler "${reconciler.name}" needs ${needs}.`);
    }
    const chosen = isAccount
      ? targetOf(environment, key, choice, scope)
      : { cluster: choice.cluster, asController: reachableCluster(environment, key, choice.cluster).client(scope) };
    if (run.isPaused(chosen.cluster)) {
      throw new InterruptedError(interruptions.record({ type: 'fleetPaused', cluster: chosen.cluster }));
    }
    return chosen;
  };
  return {
    key,
    kube,
    log,
    signal: deadline.work,
    fleet: fleetOf(environment.settings),
    healthRules: environment.settings.health ?? [],
    alarms: alarmReaderOf(run),
    now: () => currentTime(run),
    remainingMs: deadline.remainingMs,
    attempt: (retryAt(store.status, store.generation)?.attempts ?? 0) + 1,
    children,
    childChanges: childChangesOf(run, store),
    event: (event) => void run.events.push(event),
    alert: (reason, message) => void run.alerts.push({ reason, message }),
    measure: (name, value) => environment.telemetry.count(name, value, reconciler.name),
    target: target as Context['target'],

    async saveStatus(fields) {
      if (isController(reconciler)) throw new ConfigError(NO_STATUS);
      const result = await store.writeStatus(kube, (current) => withFields(current, fields));
      if (result.type === 'written') onStatusSaved();
      // Reconcilers rely on this to stop: what follows a save may assume that the save landed.
      else if (result.type !== 'unchanged') throw new InterruptedError(result);
      warnOfDroppedFields(run, fields, store.status);
    },
  };
}

/** One request without a hint may be about anything, unless it is a poll that has been overtaken. */
function childChangesOf(
  { environment, reconciler, requests }: ReconcileRun,
  { status, generation }: StatusStore,
): ChildChanges | undefined {
  const isReady =
    status?.observedGeneration === generation && findCondition(status.conditions, 'Ready')?.status === 'True';
  if (!requests.every(({ changed, poll }) => changed || (poll && isReady))) return undefined;
  const outline = environment.settings.reconcilers.find(({ name }) => name === reconciler.name);
  return {
    changed: requests.flatMap(({ changed = [] }) => changed),
    watched: outline?.children.map(resourceName) ?? [],
  };
}

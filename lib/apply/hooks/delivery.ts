// Fits the phases of an install or an upgrade around a pass over the manifests: `before` runs the
// hooks that come first and says what they hold back, and `after` runs those that the pass has made
// due.
import { findCondition } from '../../api/conditions.ts';
import type { ApplyContext } from '../context.ts';
import { describeIdentifier, type Identifier, isCrd } from '../manifests/identity.ts';
import type { PlannedObject } from '../manifests/plan.ts';
import { mapByRank } from '../scheduling.ts';
import type { ObjectStatus } from '../status/entry.ts';
import { waitStateOf } from '../status/read-back.ts';
import { findUnreadyWave, type Gate, isApplied, mayHostHooks, type WaveMember } from '../sync/waves.ts';
import type { HookRunner, PhaseResult } from './runner.ts';
import type { HookStep } from './steps.ts';

export interface HooksOutcome {
  /** The hooks that are running or have failed. */
  statuses: ObjectStatus[];
  /** Whether a hook has just let manifests through that this pass held back. */
  needsAnotherPass: boolean;
}

export class Delivery {
  readonly #context: ApplyContext;
  readonly #runner: HookRunner;
  #pre: PhaseResult = { statuses: [] };

  constructor(context: ApplyContext, runner: HookRunner) {
    this.#context = context;
    this.#runner = runner;
  }

  /**
   * As in Helm, the Namespaces and CRDs that are missing are created ahead of the first hook, by
   * `create`. Those that exist wait like any object, since a hook may have to prepare their change.
   */
  async before(
    objects: readonly PlannedObject[],
    create: (missing: PlannedObject[], gate: Gate) => Promise<boolean>,
  ): Promise<Gate | undefined> {
    const runner = this.#runner;
    const [first] = runner.stepsLeft('pre');
    const missing = first && !runner.run.phases.pre ? await this.#findMissingHosts(objects) : [];
    const exempt = new Set(missing.map(({ identifier }) => identifier));
    const isCreated = !first || missing.length === 0 || (await create(missing, gateOf(first, -Infinity, exempt)));
    // This pass was planned before the new kinds were served, so the hooks are left to the next.
    const isPrepared = isCreated && !missing.some(({ identifier }) => isCrd(identifier));
    this.#pre = await runner.advance('pre', () => isPrepared);
    if (this.#pre.pending) return gateOf(this.#pre.pending, -Infinity, exempt);
    const [sync] = runner.stepsLeft('sync');
    return sync && gateOf(sync, sync.wave);
  }

  /** `members` are all objects but the hooks, as the pass has left them. */
  async after(members: readonly (WaveMember & Pick<ObjectStatus, 'retry'>)[]): Promise<HooksOutcome> {
    const runner = this.#runner;
    const syncStepsLeft = runner.stepsLeft('sync').length;
    const unready = findUnreadyWave(members);
    const isWaveReached = ({ wave }: HookStep): boolean =>
      (unready?.wave ?? Infinity) >= wave && members.every((member) => member.wave !== wave || isApplied(member));

    let result = this.#pre;
    if (!result.pending) result = await runner.advance('sync', isWaveReached);
    if (!result.pending) result = await runner.advance('applied', () => members.every(isApplied));
    if (!result.pending) result = await runner.advance('ready', () => !unready);

    const hasFailed = Boolean(result.hasFailed) || [...members, ...result.statuses].some(hasFailedForGood);
    const hasBegun = runner.run.phases.failed !== undefined;
    const onFailure = hasFailed || hasBegun ? await runner.advance('failed') : undefined;
    const isAwaited = onFailure?.pending && !onFailure.hasFailed;
    // The run stays open until every object is ready, since a failure until then has its hooks.
    if (!result.pending && !isAwaited && (!unready || runner.stepsLeft('failed').length === 0)) await runner.finish();
    return {
      statuses: [...result.statuses, ...(runner.run.finished ? [] : (onFailure?.statuses ?? []))],
      needsAnotherPass:
        runner.stepsLeft('sync').length < syncStepsLeft ||
        (result === this.#pre && result.statuses.length === 0 && !members.some(({ retry }) => retry)),
    };
  }

  async #findMissingHosts(objects: readonly PlannedObject[]): Promise<PlannedObject[]> {
    const hosts = objects.filter(({ identifier }) => mayHostHooks(identifier));
    const missing = await mapByRank(hosts, async (object) => {
      if (object.error !== undefined || !object.kind) return [];
      return (await this.#context.target.asAccount.get(object.kind, object.identifier)) ? [] : [object];
    });
    return missing.flat();
  }
}

function gateOf({ hooks }: HookStep, afterWave: number, exempt?: ReadonlySet<Identifier>): Gate {
  const last = hooks.at(-1);
  return { waitsFor: `the hook ${last ? describeIdentifier(last.identifier) : ''}`, afterWave, exempt };
}

function hasFailedForGood({ entry, retry }: Pick<WaveMember, 'entry'> & Pick<ObjectStatus, 'retry'>): boolean {
  const available = findCondition(entry?.conditions, 'Available');
  return retry === 'never' || (available?.status === 'False' && waitStateOf(available.reason) === 'overdue');
}

// Runs hooks, each once for each change to a cluster's content.
//
// `steps.ts` puts the hooks of a phase in order, `hook-objects.ts` makes the requests for one hook,
// `record.ts` is what is remembered between reconciles, and `delivery.ts` fits the phases around a
// pass over the manifests. A crash at any point neither repeats nor skips a hook, because:
//
// 1. A hook's object has a fixed name and a mark for its run, and is created only if it is missing.
//    So a repeated step finds it, and goes on watching it.
// 2. A result is recorded before the object may go, whether by its delete policy or by its TTL.
// 3. A Job that is recorded as started, and has vanished, has failed. Only a user can say whether it
//    is safe to run again.
import { isStatus } from '../../api/errors.ts';
import type { Live } from '../../api/object.ts';
import { bounded } from '../../api/values/text.ts';
import type { Health } from '../../health/health.ts';
import { type ApplyContext, type ApplyPolicy, throwIfPassMustEnd } from '../context.ts';
import { retryFor } from '../errors.ts';
import { describeIdentifier } from '../manifests/identity.ts';
import type { HookPhase } from '../manifests/timing.ts';
import { type ObjectResult, type ObjectStatus, statusEntryOf } from '../status/entry.ts';
import type { InventoryEntry, ManifestCondition } from '../status/schema.ts';
import { diagnose } from '../sync/object-syncer.ts';
import { HookObjects } from './hook-objects.ts';
import { type HookRun, type PhaseProgress, runMarkOf } from './record.ts';
import { type HookObject, type HookStep, isJobOrPod, stepsOf } from './steps.ts';

const FAILURE_LIMIT = 500;

/** How a Work remembers its hooks. Each write rejects unless it has landed. */
export interface HookStore {
  /** The Work's generation, and its stored `status.manifestConditions`. */
  generation: number;
  entries: readonly ManifestCondition[];
  /** What a user can do about a hook that has failed. */
  advice: string;
  saveRun(run: HookRun): Promise<void>;
  addToInventory(entries: InventoryEntry[]): Promise<void>;
}

export interface PhaseResult {
  /** The step that has not succeeded yet. Undefined if the phase is over. */
  pending?: HookStep | undefined;
  /** The hooks of that step that are running or have failed. Empty if it has not begun. */
  statuses: ObjectStatus[];
  hasFailed?: boolean;
}

/** What one look at a hook found. A hook that has succeeded has none. */
interface Unfinished {
  hook: HookObject;
  result: Pick<ObjectResult, 'health' | 'error'>;
  since?: string | undefined;
}

export class HookRunner {
  readonly #context: ApplyContext;
  readonly #policy: ApplyPolicy;
  readonly #hooks: readonly HookObject[];
  readonly #store: HookStore;
  readonly #objects: HookObjects;
  #run: HookRun;

  /** `run` must be stored already. */
  constructor(
    context: ApplyContext,
    policy: ApplyPolicy,
    hooks: readonly HookObject[],
    run: HookRun,
    store: HookStore,
  ) {
    this.#context = context;
    this.#policy = policy;
    this.#hooks = hooks;
    this.#run = run;
    this.#store = store;
    this.#objects = new HookObjects(context, policy);
  }

  get run(): HookRun {
    return this.#run;
  }

  /** The steps of the phase that have not succeeded yet. */
  stepsLeft(phase: HookPhase): HookStep[] {
    return stepsOf(this.#hooks, phase, this.#run.occasion).slice(this.#run.phases[phase]?.done ?? 0);
  }

  /** Takes the phase as far as it can go now. A step begins only once `mayStart` allows it. */
  async advance(phase: HookPhase, mayStart: (step: HookStep) => boolean = () => true): Promise<PhaseResult> {
    const steps = stepsOf(this.#hooks, phase, this.#run.occasion);
    if (steps.length === 0 || this.#run.phases[phase]?.closed) return { statuses: [] };
    for (const step of this.stepsLeft(phase)) {
      const { started, failure, retries } = this.#progressOf(phase);
      if (!started && !failure && !retries && !mayStart(step)) return { pending: step, statuses: [] };
      const busy = this.#run.phases[phase] ? undefined : await this.#findEarlierRun(phase, steps);
      if (busy) return { pending: step, statuses: this.#statusesOf(phase, [busy]) };
      const unfinished = failure ? [] : await this.#takeStep(phase, step);
      if (this.#progressOf(phase).failure) return this.#reportFailure(phase, step);
      if (unfinished.length > 0) return { pending: step, statuses: this.#statusesOf(phase, unfinished) };
    }
    // The objects are deleted only now, because a Job needs the account and roles of earlier steps.
    for (const hook of steps.flatMap(({ hooks }) => hooks).reverse()) {
      const problem = await this.#cleanUp(phase, hook, hook.hook.deleteOnSuccess);
      if (problem) return { pending: steps.at(-1), statuses: this.#statusesOf(phase, [problem]) };
    }
    await this.#save(phase, { done: steps.length, closed: true });
    return { statuses: [] };
  }

  async finish(): Promise<void> {
    this.#run = { ...this.#run, finished: true };
    await this.#store.saveRun(this.#run);
  }

  /** This comes ahead of the first step, which would replace the account and roles of a Job that is still running. */
  async #findEarlierRun(phase: HookPhase, steps: readonly HookStep[]): Promise<Unfinished | undefined> {
    for (const hook of steps.flatMap(({ hooks }) => hooks)) {
      try {
        const found = await this.#objects.findEarlierRun(hook, runMarkOf(this.#run, phase));
        if (found?.obstacle) return { hook, result: { health: found.obstacle }, since: found.since };
      } catch (error) {
        return { hook, result: { error: await diagnose(this.#context, hook.identifier, error) } };
      }
    }
    return undefined;
  }

  /** Creates the step's objects or looks at them again, and records what has become of the step. */
  async #takeStep(phase: HookPhase, { hooks }: HookStep): Promise<Unfinished[]> {
    const progress = this.#progressOf(phase);
    const mark = runMarkOf(this.#run, phase);
    const unfinished: Unfinished[] = [];
    for (const hook of hooks) {
      const { identifier } = hook;
      // A failed write of status must end the pass. It is no failure of the hook.
      let saving: Promise<void> | undefined;
      const addToInventory = (): Promise<void> => {
        saving = this.#store.addToInventory([identifier]);
        return saving;
      };
      try {
        const runsOnce = isJobOrPod(identifier) || hook.hook.tool === 'Argo CD';
        const placed =
          progress.started && runsOnce
            ? { live: await this.#objects.find(hook, mark) }
            : await this.#objects.place(hook, mark, addToInventory);
        if ('obstacle' in placed && placed.obstacle)
          return [...unfinished, { hook, result: { health: placed.obstacle }, since: placed.since }];
        const health = await this.#judge(hook, placed.live);
        if (health.health !== 'Ready')
          unfinished.push({ hook, result: { health }, since: placed.live?.metadata.creationTimestamp });
      } catch (error) {
        await saving;
        return [...unfinished, { hook, result: { error: await diagnose(this.#context, identifier, error) } }];
      }
    }

    const failed = unfinished.find(({ result }) => result.health?.health === 'Failed');
    if (failed) {
      const message = bounded(failed.result.health?.message ?? '', FAILURE_LIMIT);
      await this.#save(phase, { ...progress, failure: { hook: hooks.indexOf(failed.hook), message } });
      const title = describeIdentifier(failed.hook.identifier);
      this.#context.event({ type: 'Warning', reason: 'HookFailed', message: `${title}: ${message}` });
    } else if (unfinished.length === 0) {
      await this.#save(phase, { done: progress.done + 1 });
      for (const { identifier } of hooks.filter((each) => isJobOrPod(each.identifier)))
        this.#context.event({ reason: 'HookSucceeded', message: `${describeIdentifier(identifier)} has run.` });
    } else if (!progress.started) await this.#save(phase, { ...progress, started: true });
    return unfinished;
  }

  async #judge(hook: HookObject, live: Live | undefined): Promise<Health> {
    if (live) return this.#objects.judge(hook, live);
    return { health: 'Failed', message: 'it was deleted before its result was seen' };
  }

  /** The objects of the earlier steps stay, since the step may be asked to run again. */
  async #reportFailure(phase: HookPhase, step: HookStep): Promise<PhaseResult> {
    const { hook: index = 0, message = '' } = this.#progressOf(phase).failure ?? {};
    const hook = step.hooks[index] as HookObject;
    const problem = await this.#cleanUp(phase, hook, hook.hook.deleteOnFailure);
    const health: Health = { health: 'Failed', message: `${message.replace(/\.$/, '')}. ${this.#store.advice}` };
    const statuses = this.#statusesOf(phase, [{ hook, result: { health, ...problem?.result } }]);
    return { pending: step, statuses, hasFailed: true };
  }

  async #cleanUp(phase: HookPhase, hook: HookObject, mustDelete: boolean): Promise<Unfinished | undefined> {
    const { content, run } = this.#run;
    try {
      await this.#objects.cleanUp(hook, `${content}.${run}.${phase}.`, mustDelete);
      return undefined;
    } catch (error) {
      throwIfPassMustEnd(this.#context, error);
      return isStatus(error, 404) ? undefined : { hook, result: { error } };
    }
  }

  /** A hook's timeout counts from `since`. */
  #statusesOf(phase: HookPhase, unfinished: readonly Unfinished[]): ObjectStatus[] {
    const { generation, entries } = this.#store;
    const revision = runMarkOf(this.#run, phase);
    return unfinished.map(({ hook: { identifier }, result: { health, error }, since }) => {
      const title = describeIdentifier(identifier);
      const stored = entries.find((each) => each.hook === phase && describeIdentifier(each.identifier) === title);
      const earlier = {
        identifier,
        conditions: [],
        ...stored,
        rollout: { revision, unreadySince: since || undefined },
      };
      const named = health && { ...health, message: `${PHASE_TITLES[phase]}: ${health.message}` };
      const result = { identifier, revision, health: named, error };
      const entry = statusEntryOf(result, earlier, this.#policy, { generation, now: this.#context.now() });
      if (health?.health === 'Failed') entry.rollout = { revision };
      return { entry: { ...entry, hook: phase }, retry: error === undefined ? undefined : retryFor(error) };
    });
  }

  #progressOf(phase: HookPhase): PhaseProgress {
    return this.#run.phases[phase] ?? { done: 0 };
  }

  async #save(phase: HookPhase, progress: PhaseProgress): Promise<void> {
    this.#run = { ...this.#run, phases: { ...this.#run.phases, [phase]: progress } };
    await this.#store.saveRun(this.#run);
  }
}

const PHASE_TITLES: Record<HookPhase, string> = {
  pre: 'hook before the manifests',
  sync: 'hook among the manifests',
  applied: 'hook after the manifests',
  ready: 'hook after readiness',
  failed: 'hook after a failure',
  preDelete: 'hook before deletion',
  postDelete: 'hook after deletion',
};

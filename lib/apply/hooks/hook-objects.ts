// Creates, judges and deletes the objects of hooks, as the Work's account.
import { ApiError } from '../../api/errors.ts';
import { isOwnedBy, ownerOf } from '../../api/key.ts';
import { controllerOf, type Kind, type Live } from '../../api/object.ts';
import { parseDuration } from '../../api/values/duration.ts';
import type { Health } from '../../health/health.ts';
import type { ApplyContext, ApplyPolicy } from '../context.ts';
import { HOOK_RUN_ANNOTATION, isDeletable, RELEASED_ANNOTATION } from '../manifests/annotations.ts';
import { groupKindOf } from '../manifests/identity.ts';
import { hasHookAnnotation } from '../manifests/timing.ts';
import { valueAt, withValue } from '../paths.ts';
import { withOwnership } from '../sync/applied-state.ts';
import { isJobWithTtl, TTL_PATH, withoutTtl } from '../sync/job.ts';
import { unknownKindError } from '../sync/object-syncer.ts';
import { isReleasedTo } from '../sync/ownership.ts';
import { createObject } from '../sync/write/fallback.ts';
import { type HookObject, isJobOrPod } from './steps.ts';

/** A hook's object for this run, or what its creation waits for. */
export type Placed = { live: Live; obstacle?: undefined } | { live?: undefined; obstacle: Health; since: string };

/** `mark` is what `runMarkOf` gives for the step. Every method may be repeated, and throws if a request fails. */
export class HookObjects {
  readonly #context: ApplyContext;
  readonly #policy: ApplyPolicy;

  constructor(context: ApplyContext, policy: ApplyPolicy) {
    this.#context = context;
    this.#policy = policy;
  }

  /** The object that was created for this step, if it still exists. */
  async find(hook: HookObject, mark: string): Promise<Live | undefined> {
    const live = await this.#read(hook);
    return live && this.#isMarked(live, mark) ? live : undefined;
  }

  /**
   * Creates the object unless this step has already done so, after deleting what an earlier run, or
   * Helm or Argo CD, left under its name. `beforeWriting` is called before the object can be ours.
   */
  async place(hook: HookObject, mark: string, beforeWriting: () => Promise<void>): Promise<Placed> {
    const { owner, target } = this.#context;
    const { identifier, draft, hash } = hook;
    const kind = await this.#kindOf(hook);
    if (!kind) throw unknownKindError(this.#context, hook);
    const earlier = await target.asAccount.get(kind, identifier);
    if (earlier) this.#refuseIfAnothers(earlier);
    await beforeWriting();
    if (earlier && this.#isMarked(earlier, mark)) return { live: earlier };

    // A TTL is withheld until the result is recorded, or the Job could vanish before we have seen it.
    const manifest = isJobWithTtl(identifier, draft) ? withoutTtl(draft) : draft;
    const marked = withValue(manifest, ['metadata', 'annotations', HOOK_RUN_ANNOTATION], mark);
    const fresh = withOwnership(owner, marked, hash, []);
    if (earlier && !isJobOrPod(identifier) && !isDeletable(identifier, earlier.metadata)) {
      // Deleting a volume, a Namespace or a CRD destroys more than itself, so it is updated in place.
      const same = withValue(fresh, ['metadata', 'uid'], earlier.metadata.uid);
      return { live: await target.asAccount.apply(kind, same) };
    }
    const obstacle = earlier && (await this.#clear(kind, earlier));
    return obstacle ?? { live: await createObject(this.#context, kind, fresh) };
  }

  /** Helm waits only for Jobs and Pods, and Argo CD for any kind to be healthy. */
  async judge({ identifier, hook }: HookObject, live: Live): Promise<Health> {
    if (hook.tool === 'Helm' && !isJobOrPod(identifier)) return { health: 'Ready', message: '' };
    const health = await this.#context.judge(live);
    const isUnfinishedPod = groupKindOf(identifier) === 'Pod' && valueAt(live, ['status', 'phase']) !== 'Succeeded';
    return isUnfinishedPod && health.health === 'Ready' ? { health: 'Progressing', message: 'it is running' } : health;
  }

  /**
   * Carries out the delete policy of a hook whose result is recorded, or else gives a Job its TTL. It
   * touches only an object whose mark begins with `markPrefix`.
   */
  async cleanUp(hook: HookObject, markPrefix: string, mustDelete: boolean): Promise<void> {
    const { identifier, draft } = hook;
    if (!mustDelete && !isJobWithTtl(identifier, draft)) return;
    const { owner, target } = this.#context;
    const [kind, live] = [await this.#kindOf(hook), await this.#read(hook)];
    const isThisRuns = live?.metadata.annotations?.[HOOK_RUN_ANNOTATION]?.startsWith(markPrefix);
    if (!kind || !live || !isThisRuns || !isOwnedBy(live.metadata, owner) || live.metadata.deletionTimestamp) return;
    const { uid } = live.metadata;
    if (mustDelete && isDeletable(identifier, live.metadata)) await target.asAccount.delete(kind, identifier, { uid });
    else if (isJobWithTtl(identifier, draft) && valueAt(live, TTL_PATH) === undefined)
      await target.asAccount.patch(
        kind,
        identifier,
        withValue({ metadata: { uid } }, TTL_PATH, valueAt(draft, TTL_PATH)),
      );
  }

  /** Whether the hook has left an object that is ours. */
  async isLeftOver(hook: HookObject): Promise<boolean> {
    const live = await this.#read(hook);
    return live !== undefined && isOwnedBy(live.metadata, this.#context.owner);
  }

  /**
   * What to wait for if the hook is still at work for an earlier change: a migration must not be cut off
   * halfway because the next one has arrived. A Job whose pod never started is not waited for, since that
   * change may well be the correction.
   */
  async findEarlierRun(hook: HookObject, mark: string): Promise<Placed | undefined> {
    const live = isJobOrPod(hook.identifier) ? await this.#read(hook) : undefined;
    if (!live || this.#isMarked(live, mark) || live.metadata.deletionTimestamp) return undefined;
    const { creationTimestamp: since = '' } = live.metadata;
    const isWorking =
      Number(valueAt(live, ['status', 'ready'])) > 0 || valueAt(live, ['status', 'phase']) === 'Running';
    if (!isWorking || this.#context.now() >= Date.parse(since) + parseDuration(this.#policy.timeout)) return undefined;
    return { obstacle: { health: 'Progressing', message: 'its run for the earlier content has not ended' }, since };
  }

  /** Deletes what is in the way, and resolves to what must still be waited for. */
  async #clear(kind: Kind, { metadata }: Live): Promise<Placed | undefined> {
    const { asAccount } = this.#context.target;
    if (!metadata.deletionTimestamp) await asAccount.delete(kind, metadata, { uid: metadata.uid });
    const since = (await asAccount.get(kind, metadata))?.metadata.deletionTimestamp;
    if (!since) return undefined;
    return { obstacle: { health: 'Progressing', message: 'the object of its last run is being deleted' }, since };
  }

  #refuseIfAnothers(live: Live): void {
    const { metadata } = live;
    const { owner } = this.#context;
    if (isOwnedBy(metadata, owner) || isReleasedTo(owner, live)) return;
    const [other, controller] = [ownerOf(metadata), controllerOf(metadata)];
    if (!other && !controller && hasHookAnnotation(metadata.annotations)) return;
    const whose = other ? `belongs to ${other.reconciler} ${other.namespace}/${other.name}` : 'is not a hook';
    const message = `it exists already and ${whose}, so it is not replaced. Give the hook another name.`;
    throw new ApiError(message, { status: 409, reason: 'NotOwned' });
  }

  #isMarked({ metadata }: Live, mark: string): boolean {
    const { annotations } = metadata;
    const isOurs = isOwnedBy(metadata, this.#context.owner) && !annotations?.[RELEASED_ANNOTATION];
    return isOurs && annotations?.[HOOK_RUN_ANNOTATION] === mark;
  }

  async #read(hook: HookObject): Promise<Live | undefined> {
    const kind = await this.#kindOf(hook);
    return kind && this.#context.target.asAccount.get(kind, hook.identifier);
  }

  /** A kind that was not served when the pass began may be by now, if an earlier step was its CRD. */
  async #kindOf({ kind, draft, identifier }: HookObject): Promise<Kind | undefined> {
    return kind ?? this.#context.target.asController.discover(draft.apiVersion, identifier.kind);
  }
}

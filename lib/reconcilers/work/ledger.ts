// What one reconcile of a Work writes down as it goes, so that a crash cannot lose it: the inventory,
// and the record of its hooks.
//
// That record is an annotation, since a backup of the hub keeps annotations and may drop status.
// Status has a copy, which stands in if the annotation is lost, as by `kubectl replace`.
import { isDeepStrictEqual } from 'node:util';
import { type Context, isStatus } from '../../api/index.ts';
import {
  BYTE_LIMIT,
  type HookRun,
  type HookStore,
  hashOf,
  hookRunSchema,
  type InventoryEntry,
  inventoryOf,
  type ManifestCondition,
  pointerOf,
  readStates,
  type StoredStates,
  sizeOf,
  storeStates,
  withAnswer,
} from '../../apply/index.ts';
import { Work, type WorkObject, type WorkStatus } from './resource.ts';

export const HOOKS_ANNOTATION = 'outrigger.dev/hooks';
/** Set by a user to `retry` or `skip`, and removed once it has been acted on. */
export const FAILED_HOOK_ANNOTATION = 'outrigger.dev/failed-hook';

/** The Work has changed since it was read, so this reconcile must not act on its hooks any further. */
export class StaleWorkError extends Error {
  override readonly name = 'StaleWorkError';
}

export class WorkLedger implements HookStore {
  readonly generation: number;
  readonly entries: readonly ManifestCondition[];
  readonly advice: string;
  inventory: InventoryEntry[];
  /** The record of the last run of hooks, if there has been one. */
  run: HookRun | undefined;

  readonly #work: WorkObject;
  readonly #context: Context<WorkStatus>;
  readonly #clusterUid: string | undefined;
  /** Ties the record to this Work and its cluster, so that it means nothing on a copy, or after a rebuild. */
  readonly #scope: string;
  #annotations: Record<string, string> | undefined;

  constructor(work: WorkObject, context: Context<WorkStatus>, clusterUid: string | undefined) {
    const { namespace, name, generation, annotations } = work.metadata;
    this.#work = work;
    this.#context = context;
    this.#clusterUid = clusterUid;
    this.#scope = hashOf(namespace, name, clusterUid);
    this.#annotations = annotations;
    this.generation = generation;
    ({ inventory: this.inventory, entries: this.entries } = readStates(work.status));
    this.advice =
      `To run it again: kubectl annotate -n ${namespace} works.outrigger.dev/${name} ${FAILED_HOOK_ANNOTATION}=retry ` +
      '(or =skip, to go on without it)';
    const copy = work.status?.clusterUid === clusterUid ? work.status?.hooks : undefined;
    const annotated = this.#parse(annotations?.[HOOKS_ANNOTATION]);
    const isCopyLater =
      copy && (!annotated || copy.run > annotated.run || (copy.run === annotated.run && copy.finished));
    this.run = isCopyLater ? copy : annotated;
  }

  /** The bytes of the Work without its status. */
  static specBytesOf({ spec, metadata }: WorkObject): number {
    return sizeOf({ spec, metadata });
  }

  /** The fields of status that hold the inventory and these entries. */
  stored(entries: readonly ManifestCondition[] = this.entries): StoredStates & Pick<Partial<WorkStatus>, 'hooks'> {
    const { spec, status } = this.#work;
    // An inline Work stays plain, since a CRD of the release before Bundles would drop `packed`.
    const mayPack = Boolean(spec.bundles?.length || status?.packed);
    const states = { inventory: this.inventory, entries: [...entries] };
    return { ...storeStates(states, BYTE_LIMIT - WorkLedger.specBytesOf(this.#work), mayPack), hooks: this.run };
  }

  readonly addToInventory = async (additions: InventoryEntry[]): Promise<void> => {
    const next = inventoryOf([...this.inventory, ...additions]);
    if (isDeepStrictEqual(next, this.inventory)) return;
    this.inventory = next;
    // The stored entries are trimmed again, since the larger inventory leaves them less room.
    await this.#context.saveStatus({ ...this.stored(), clusterUid: this.#clusterUid });
  };

  /** Throws `StaleWorkError` if the Work's spec or its record is no longer what this reconcile read. */
  async saveRun(run: HookRun): Promise<void> {
    const { metadata } = this.#work;
    const text = JSON.stringify({ scope: this.#scope, ...run });
    const pathTo = (name: string): string => pointerOf(['metadata', 'annotations', name]);
    const known = this.#annotations;
    const operations = [
      { op: 'test', path: '/metadata/uid', value: metadata.uid },
      { op: 'test', path: '/metadata/generation', value: metadata.generation },
      known
        ? { op: 'test', path: pathTo(HOOKS_ANNOTATION), value: known[HOOKS_ANNOTATION] ?? null }
        : { op: 'test', path: '/metadata/annotations', value: null },
      known
        ? { op: 'add', path: pathTo(HOOKS_ANNOTATION), value: text }
        : { op: 'add', path: '/metadata/annotations', value: { [HOOKS_ANNOTATION]: text } },
      ...(known?.[FAILED_HOOK_ANNOTATION] === undefined
        ? []
        : [{ op: 'remove', path: pathTo(FAILED_HOOK_ANNOTATION) }]),
    ];
    await this.#context.kube.patch(Work, metadata, operations).catch((error: unknown) => {
      const isFailedTest = isStatus(error, 422) && error.reason !== 'AdmissionDenied';
      throw isFailedTest ? new StaleWorkError('The Work has changed, and is read again.') : error;
    });
    this.#annotations = { [HOOKS_ANNOTATION]: text };
    this.run = run;
  }

  /** Carries out what a user has asked for a failed hook. An answer to no failure is dropped. */
  async takeAnswer(): Promise<void> {
    const answer = this.#annotations?.[FAILED_HOOK_ANNOTATION];
    if (answer === undefined || !this.run) return;
    const isKnown = answer === 'retry' || answer === 'skip';
    await this.saveRun(isKnown ? withAnswer(this.run, answer) : this.run);
    if (isKnown) return;
    const message = `The annotation ${FAILED_HOOK_ANNOTATION} must be retry or skip, and was removed.`;
    this.#context.event({ type: 'Warning', reason: 'InvalidAnnotation', message });
  }

  /** Anyone may edit an annotation, so one that cannot be read counts as none. */
  #parse(text = ''): HookRun | undefined {
    try {
      const record = JSON.parse(text);
      return record.scope === this.#scope ? hookRunSchema.parse(record) : undefined;
    } catch {
      return undefined;
    }
  }
}

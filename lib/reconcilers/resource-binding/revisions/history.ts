// Reads and writes the Revisions of one binding. They have no owner reference, because after a restore
// from a backup the garbage collector would delete them before they could be adopted.
import { bounded, type Context, isStatus, type Kube, type Ref, timestamp } from '../../../api/index.ts';
import { childName } from '../../owned-work/owned-work.ts';
import { contentHashOf } from '../content.ts';
import { deliveredContentOf, previousContentOf, triedRevisionOf } from '../last-ready.ts';
import type { Placement } from '../placement.ts';
import type { BindingObject, BindingSpec } from '../resource.ts';
import { BINDING_LABEL, bindingLabelOf, selectorOfBinding } from '../works.ts';
import {
  annotationsOfRecord,
  type RevisionRecord,
  type RevisionResult,
  recordFor,
  recordsIn,
  revisionWith,
  SOURCE_ANNOTATION,
  specHashOf,
} from './record.ts';
import { Revision, type RevisionSpec } from './resource.ts';

const DEFAULT_LIMIT = 10;
const CAUSE_LIMIT = 1000;

export function revisionRefOf({ namespace, name }: Ref, number: number): Ref {
  return { namespace, name: childName(name, `.${number}`) };
}

/** Oldest first. No manifest is downloaded. */
export async function listRevisions(kube: Kube, binding: Ref): Promise<RevisionRecord[]> {
  return recordsIn(await (kube as Required<Kube>).listMetadata(Revision, selectorOfBinding(binding)));
}

export class RevisionHistory {
  /** Oldest first. The last is the current one. */
  readonly records: RevisionRecord[];
  readonly #binding: BindingObject;
  readonly #context: Context;

  private constructor(binding: BindingObject, context: Context, records: RevisionRecord[]) {
    this.#binding = binding;
    this.#context = context;
    this.records = records;
  }

  /**
   * Makes sure that the present spec is on record, which must happen before any cluster gets it.
   *
   * During an upgrade, a cluster may not have the Revision CRD and its rights yet. A binding that
   * has no use for them then goes on without a history.
   */
  static async open(
    binding: BindingObject,
    placements: readonly Placement[],
    context: Context,
  ): Promise<RevisionHistory | undefined> {
    try {
      const history = new RevisionHistory(binding, context, await listRevisions(context.kube, binding.metadata));
      await history.#recordSpec(placements);
      return history;
    } catch (error) {
      const { stages, onFailure } = binding.spec.rollout;
      if (!isStatus(error, 403, 404) || stages?.length || onFailure === 'Rollback') throw error;
      context.log.warn('No revision is recorded. Apply the output of `outrigger manifests`', { detail: error.message });
      return undefined;
    }
  }

  get current(): RevisionRecord {
    return this.records.at(-1) as RevisionRecord;
  }

  /** A revision that has been rolled out, or rolled back, stays so. */
  async setResult(result: RevisionResult | undefined, cause?: string): Promise<void> {
    const { current } = this;
    if (current.result === result || current.result === 'RolledOut' || current.result === 'RolledBack') return;
    await this.#update({ ...current, result, cause: cause && bounded(cause, CAUSE_LIMIT) });
  }

  async readSpec({ number }: RevisionRecord): Promise<RevisionSpec | undefined> {
    return (await this.#context.kube.get(Revision, revisionRefOf(this.#binding.metadata, number)))?.spec;
  }

  /** Deletes those beyond the limit, except any that a cluster runs, or would go back to. */
  async prune(placements: readonly Placement[]): Promise<void> {
    const surplus = this.records.slice(0, -1 - (this.#binding.spec.revisionHistoryLimit ?? DEFAULT_LIMIT));
    if (surplus.length === 0) return;
    const isComplete = this.current.result === 'RolledOut';
    const needed = new Set([
      this.records.findLast(({ result }) => result === 'RolledOut'),
      ...placements.flatMap(({ cluster, work, wasReady }) => {
        if (!work) return [];
        const previous = isComplete ? undefined : previousContentOf({ work, wasReady });
        return [deliveredContentOf({ work, wasReady }), previous].map((each) =>
          revisionWith(this.records, cluster, each),
        );
      }),
    ]);
    for (const record of surplus.filter((each) => !needed.has(each)))
      await this.#context.kube.delete(Revision, revisionRefOf(this.#binding.metadata, record.number));
  }

  async #recordSpec(placements: readonly Placement[]): Promise<void> {
    const { metadata, spec, status } = this.#binding;
    const contents = placements.flatMap(({ cluster, spec }) => (spec ? [[cluster, contentHashOf(spec)]] : []));
    const record = recordFor(
      this.records,
      { specHash: specHashOf(spec), clusters: Object.fromEntries(contents) },
      {
        used: Math.max(status?.revision ?? 0, ...placements.map(({ work }) => triedRevisionOf(work) || 0)),
        createdAt: timestamp(this.#context.now()),
        source: metadata.annotations?.[SOURCE_ANNOTATION]?.slice(0, 256),
      },
    );
    const latest = this.records.at(-1);
    if (record === latest) return;
    const { template, overrides, substitute } = spec;
    if (record.number === latest?.number) {
      const added = Object.keys(record.clusters).filter((name) => !Object.hasOwn(latest.clusters, name));
      return this.#update(record, { clusters: this.#configOf(added, spec) });
    }
    const annotations = Object.entries(annotationsOfRecord(record)).filter(([, value]) => value !== null);
    await this.#context.kube.create(Revision, {
      metadata: {
        ...revisionRefOf(metadata, record.number),
        labels: { [BINDING_LABEL]: bindingLabelOf(metadata.name) },
        annotations: Object.fromEntries(annotations) as Record<string, string>,
      },
      spec: {
        binding: metadata.name,
        number: record.number,
        template,
        overrides,
        substitute,
        clusters: this.#configOf(Object.keys(record.clusters), spec),
      },
    });
    this.records.push(record);
  }

  /** Only what the content depends on, so that a Revision shows no more of the config than it must. */
  #configOf(names: readonly string[], { overrides, substitute }: BindingSpec): RevisionSpec['clusters'] {
    if (!overrides && !substitute) return undefined;
    const clusters = this.#context.fleet.clusters.filter(({ name }) => names.includes(name));
    return Object.fromEntries(
      clusters.map(({ name, labels, variables }) => [
        name,
        { ...(overrides && { labels }), ...(substitute && { variables }) },
      ]),
    );
  }

  async #update(record: RevisionRecord, spec?: Partial<RevisionSpec>): Promise<void> {
    const patch = { metadata: { annotations: annotationsOfRecord(record) }, spec };
    await this.#context.kube.patch(Revision, revisionRefOf(this.#binding.metadata, record.number), patch);
    this.records.splice(-1, 1, record);
  }
}

/** For a binding that has gone with all its Works. */
export async function deleteHistory(kube: Kube, binding: Ref): Promise<void> {
  const records = await listRevisions(kube, binding).catch((error: unknown) => {
    if (isStatus(error, 403, 404)) return [];
    throw error;
  });
  for (const { number } of records) await kube.delete(Revision, revisionRefOf(binding, number));
}

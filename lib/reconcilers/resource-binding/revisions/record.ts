// This folder is a binding's history. Each change to what it would deliver is a Revision (`resource.ts`),
// which `history.ts` reads and writes, and from which `rollback.ts` puts clusters back.
//
// This file is the summary of a revision, and is pure. The summary is kept in annotations, so that a
// list of metadata is all that a reconcile needs, and a backup that drops status loses none of it.
// Nothing in it rests on a uid.
import * as z from 'zod';
import { compareText, type Metadata } from '../../../api/index.ts';
import { hashOf, withSortedKeys } from '../../../apply/index.ts';
import { contentHashOf } from '../content.ts';
import type { DeliverySpec } from '../placement.ts';

const RECORD_ANNOTATION = 'outrigger.dev/revision';
const RESULT_ANNOTATION = 'outrigger.dev/result';
const CAUSE_ANNOTATION = 'outrigger.dev/cause';
/** On a binding: the name and version of its chart, as `outrigger bind` writes them. */
export const SOURCE_ANNOTATION = 'outrigger.dev/source';

const storedSchema = z.object({
  number: z.int().min(1),
  /** Of everything that it delivered when it was made. Approvals name this. */
  hash: z.string(),
  /** Of the binding's own share in that, without the clusters' labels and variables. */
  specHash: z.string(),
  /** The hash of each cluster's content. A cluster that is chosen later is added. */
  clusters: z.record(z.string(), z.string()),
  createdAt: z.string(),
  source: z.string().optional(),
  /** The earlier revision that had the same content, if there is one. */
  restores: z.int().optional(),
});

const resultSchema = z.enum(['RolledOut', 'Halted', 'RolledBack']);

export type RevisionResult = z.output<typeof resultSchema>;

export type RevisionRecord = z.output<typeof storedSchema> & {
  /** Undefined while it rolls out, and if a later revision came before it had ended. */
  result?: RevisionResult | undefined;
  /** Why it halted or was rolled back. */
  cause?: string | undefined;
};

/** Oldest first. A Revision whose annotation has been damaged is left out. */
export function recordsIn(revisions: readonly Metadata[]): RevisionRecord[] {
  const records = revisions.flatMap(({ annotations = {} }): RevisionRecord[] => {
    try {
      const stored = storedSchema.parse(JSON.parse(annotations[RECORD_ANNOTATION] ?? ''));
      const result = resultSchema.safeParse(annotations[RESULT_ANNOTATION]).data;
      return [{ ...stored, result, cause: annotations[CAUSE_ANNOTATION] }];
    } catch {
      return [];
    }
  });
  return records.sort((a, b) => a.number - b.number);
}

/** As a merge patch has them: null removes one. */
export function annotationsOfRecord({ result, cause, ...stored }: RevisionRecord): Record<string, string | null> {
  return {
    [RECORD_ANNOTATION]: JSON.stringify(stored),
    [RESULT_ANNOTATION]: result ?? null,
    [CAUSE_ANNOTATION]: cause ?? null,
  };
}

export function specHashOf({ template, overrides = [], substitute }: DeliverySpec): string {
  return hashOf(contentHashOf(template), withSortedKeys(overrides), substitute);
}

export type RevisionContent = Pick<RevisionRecord, 'specHash' | 'clusters'>;

/**
 * The record of the revision that has this content: the latest one, perhaps with more clusters, or
 * else a new one. `used` is the highest number that is known from elsewhere, and is never given again.
 */
export function recordFor(
  records: readonly RevisionRecord[],
  content: RevisionContent,
  { used, createdAt, source }: Pick<RevisionRecord, 'createdAt' | 'source'> & { used: number },
): RevisionRecord {
  const latest = records.at(-1);
  if (latest && isSameContent(latest, content)) {
    const hasAll = Object.keys(content.clusters).every((name) => Object.hasOwn(latest.clusters, name));
    return hasAll ? latest : { ...latest, clusters: { ...latest.clusters, ...content.clusters } };
  }
  return {
    number: Math.max(latest?.number ?? 0, used) + 1,
    hash: hashOf(
      content.specHash,
      Object.entries(content.clusters).sort(([a], [b]) => compareText(a, b)),
    ),
    ...content,
    createdAt,
    source,
    restores: records.findLast((record) => isSameContent(record, content))?.number,
  };
}

/** Choosing more clusters or fewer is no change of content. */
function isSameContent(a: RevisionContent, b: RevisionContent): boolean {
  const agrees = ([name, hash]: [string, string]): boolean =>
    !Object.hasOwn(a.clusters, name) || a.clusters[name] === hash;
  return a.specHash === b.specHash && Object.entries(b.clusters).every(agrees);
}

/** The latest revision that gives the cluster this content. */
export function revisionWith(
  records: readonly RevisionRecord[],
  cluster: string,
  content: string | undefined,
): RevisionRecord | undefined {
  return content === undefined ? undefined : records.findLast(({ clusters }) => clusters[cluster] === content);
}

// Keeps a Work, with its status, within what etcd stores.
import { PermanentError } from '../../api/errors.ts';
import { toJson } from '../../api/values/json.ts';
import { bounded, counted } from '../../api/values/text.ts';
import { compareByIdentity, type Identifier } from '../manifests/identity.ts';
import type { ManifestCondition } from './schema.ts';

export const OBJECT_LIMIT = 1000;
/** etcd takes 1.5 MiB. The rest is for the Work's own conditions. */
export const BYTE_LIMIT = 1_450_000;
/** What an object takes in status when all is well, beside its name. */
const ENTRY_BYTES = 450;

/** How many differences and how much of a message each object keeps, from ample to bare. */
const CUTS = [
  [100, 2048],
  [50, 1024],
  [20, 512],
  [10, 256],
  [5, 200],
  [2, 150],
  [1, 100],
  [0, 100],
  [0, 30],
] as const;
/** The first objects in trouble keep their whole message, since it holds the way out. */
const TOLD_IN_FULL = 10;

export function sizeOf(value: unknown): number {
  // The server writes these three as \u escapes.
  const text = toJson(value) ?? '';
  return Buffer.byteLength(text) + 5 * (text.length - text.replace(/[<>&]+/g, '').length);
}

/** Throws before anything is applied if status could not keep track of it. `used` is the size of the Work without status. */
export function checkRoom(used: number, identifiers: readonly Identifier[]): void {
  const refuse = (problem: string): never => {
    throw new PermanentError(
      'TooLarge',
      `${problem} Split it into several Works. Create the new ones first, so that objects which exist move in place.`,
    );
  };
  if (identifiers.length > OBJECT_LIMIT) refuse(`It has ${identifiers.length} objects, and may have ${OBJECT_LIMIT}.`);
  const needed = used + 2 * sizeOf(identifiers) + identifiers.length * ENTRY_BYTES;
  const kilobytes = (bytes: number): string => `${Math.ceil(bytes / 1000)} kB`;
  if (needed > BYTE_LIMIT)
    refuse(
      `With the status of its ${counted(identifiers.length, 'object')} it takes ${kilobytes(needed)}, and may take ${kilobytes(BYTE_LIMIT)}.`,
    );
}

/** Sorted, and cut no more than it takes. The totals stay true. */
export function trimToFit(entries: readonly ManifestCondition[], room: number): ManifestCondition[] {
  let kept = entries.toSorted((a, b) => compareByIdentity(a.identifier, b.identifier));
  for (const [differences, characters] of CUTS) {
    kept = cut(kept, differences, characters);
    if (sizeOf(kept) <= room) return kept;
  }
  const byWorth = kept.toSorted((a, b) => Number(isQuiet(a)) - Number(isQuiet(b)));
  let left = room;
  const fitting = new Set(
    byWorth.filter((entry) => {
      left -= sizeOf(entry) + 1;
      return left > 0;
    }),
  );
  return kept.filter((entry) => fitting.has(entry));
}

function isQuiet({ conditions, driftDetails, diffDetails }: ManifestCondition): boolean {
  return !driftDetails && !diffDetails && conditions.every(({ status }) => status === 'True');
}

function cut(entries: ManifestCondition[], differences: number, characters: number): ManifestCondition[] {
  let troubled = 0;
  return entries.map((entry) => {
    const { conditions, driftDetails: drift, diffDetails: diff } = entry;
    const whole = !isQuiet(entry) && ++troubled <= TOLD_IN_FULL;
    return {
      ...entry,
      conditions: whole
        ? conditions
        : conditions.map((each) => ({ ...each, message: bounded(each.message, characters) })),
      warnings: characters > 200 ? entry.warnings : undefined,
      driftDetails: drift && { ...drift, observedDrifts: drift.observedDrifts.slice(0, differences) },
      diffDetails: diff && { ...diff, observedDiffs: diff.observedDiffs.slice(0, differences) },
    };
  });
}

// Keeps a Work, with its status, within what etcd stores.
import { PermanentError } from '../../api/errors.ts';
import { toJson } from '../../api/values/json.ts';
import { bounded, counted } from '../../api/values/text.ts';
import { compareByIdentity, type Identifier } from '../manifests/identity.ts';
import type { ManifestCondition } from './schema.ts';

export const OBJECT_LIMIT = 1000;
/**
 * The limit for a Work's spec, metadata, inventory and entries. etcd takes 1.5 MiB, and the rest is
 * left for the Work's own conditions.
 */
export const BYTE_LIMIT = 1_450_000;
/** The bytes that a healthy object takes in status, apart from its identifiers. */
const ENTRY_BYTES = 450;

/**
 * How many differences, and how many characters of a message, each object keeps. The levels are
 * tried in turn until the entries fit.
 */
const TRIM_LEVELS = [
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
/**
 * This many of the objects with something to report keep their whole message, since it says what to
 * do.
 */
const FULL_MESSAGES = 10;

/** The bytes that a value takes as the API server stores it. */
export function sizeOf(value: unknown): number {
  // The server writes `<`, `>` and `&` as six-character Unicode escapes.
  const text = toJson(value) ?? '';
  return Buffer.byteLength(text) + 5 * (text.length - text.replace(/[<>&]+/g, '').length);
}

export function tooLargeError(problem: string, remedy = 'Split'): PermanentError {
  return new PermanentError(
    'TooLarge',
    `${problem} ${remedy} it into several Works. Create the new ones first, so that objects which exist move in place.`,
  );
}

/** Each identifier is stored twice: in the inventory, and in the object's entry. */
export function bytesToTrack(identifiers: readonly Identifier[]): number {
  return 2 * sizeOf(identifiers) + identifiers.length * ENTRY_BYTES;
}

/**
 * Throws if the Work's status would have no room to track these objects. Call it before applying
 * any. `used` is the size of the Work without its status.
 */
export function checkRoom(used: number, identifiers: readonly Identifier[]): void {
  const refuse = (problem: string): never => {
    throw tooLargeError(problem, 'Put its manifests in Bundles with `outrigger bind`, or split');
  };
  if (identifiers.length > OBJECT_LIMIT) refuse(`It has ${identifiers.length} objects, and may have ${OBJECT_LIMIT}.`);
  const needed = used + bytesToTrack(identifiers);
  const kilobytes = (bytes: number): string => `${Math.ceil(bytes / 1000)} kB`;
  if (needed > BYTE_LIMIT)
    refuse(
      `With the status of its ${counted(identifiers.length, 'object')} it takes ${kilobytes(needed)}, and may take ${kilobytes(BYTE_LIMIT)}.`,
    );
}

/**
 * Sorts the entries, and shortens them no more than it takes to fit into `room` bytes. Each entry's
 * `total` of differences stays true. As a last resort entries are left out, first those with
 * nothing to report.
 */
export function trimToFit(entries: readonly ManifestCondition[], room: number): ManifestCondition[] {
  let kept: ManifestCondition[] = [];
  for (kept of trimLevels(entries)) if (sizeOf(kept) <= room) return kept;
  const troubledFirst = kept.toSorted((a, b) => Number(hasNothingToReport(a)) - Number(hasNothingToReport(b)));
  let left = room;
  const fitting = new Set(
    troubledFirst.filter((entry) => {
      left -= sizeOf(entry) + 1;
      return left > 0;
    }),
  );
  return kept.filter((entry) => fitting.has(entry));
}

/** Yields the entries, sorted, and shorter each time. */
export function* trimLevels(entries: readonly ManifestCondition[]): Generator<ManifestCondition[]> {
  let kept = entries.toSorted((a, b) => compareByIdentity(a.identifier, b.identifier));
  for (const [differences, characters] of TRIM_LEVELS) {
    kept = trimEntries(kept, differences, characters);
    yield kept;
  }
}

export function hasNothingToReport({ conditions, driftDetails, diffDetails }: ManifestCondition): boolean {
  return !driftDetails && !diffDetails && conditions.every(({ status }) => status === 'True');
}

function trimEntries(entries: ManifestCondition[], differences: number, characters: number): ManifestCondition[] {
  let troubled = 0;
  return entries.map((entry) => {
    const { conditions, driftDetails: drift, diffDetails: diff } = entry;
    const whole = !hasNothingToReport(entry) && ++troubled <= FULL_MESSAGES;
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

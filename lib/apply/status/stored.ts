// How the inventory and the entries are kept in a Work's status. Pure.
//
// Up to 1,000 objects they are plain lists. Beyond that they would not fit in etcd, and a pass cannot
// do without any of them. So they are then stored compressed, and `manifestConditions` shows only the
// first entries, beginning with those that have something to report.
import { gunzipSync, gzipSync } from 'node:zlib';
import { compareText } from '../../api/values/text.ts';
import { type Identifier, identityOf, inventoryOf } from '../manifests/identity.ts';
import { isHeld } from './read-back.ts';
import type { InventoryEntry, ManifestCondition } from './schema.ts';
import {
  BYTE_LIMIT,
  bytesToTrack,
  hasNothingToReport,
  OBJECT_LIMIT,
  sizeOf,
  tooLargeError,
  trimLevels,
  trimToFit,
} from './size-limit.ts';

const SHOWN_ENTRIES = 100;
const SHOWN_BYTES = 150_000;
/** What an object's state adds to its compressed name: chiefly its hashes, which do not compress. */
const PACKED_ENTRY_BYTES = 50;
/** Far more than any state that fits a Work once it is compressed. */
const MAX_UNPACKED_BYTES = 64_000_000;

export interface ObjectStates {
  inventory: InventoryEntry[];
  entries: ManifestCondition[];
}

/** The fields of status that hold them. */
export interface StoredStates {
  inventory?: InventoryEntry[] | undefined;
  manifestConditions?: ManifestCondition[] | undefined;
  packed?: string | undefined;
}

export function readStates({ inventory = [], manifestConditions = [], packed }: StoredStates = {}): ObjectStates {
  if (!packed) return { inventory, entries: manifestConditions };
  const text = gunzipSync(Buffer.from(packed, 'base64'), { maxOutputLength: MAX_UNPACKED_BYTES }).toString();
  const records: (InventoryEntry | ManifestCondition)[] = JSON.parse(text);
  return {
    inventory: inventoryOf(records.filter((record) => 'kind' in record)),
    entries: records.filter((record) => 'identifier' in record),
  };
}

/** The fields to write, within `room` bytes. Without `mayPack` they are always plain. */
export function storeStates({ inventory, entries }: ObjectStates, room: number, mayPack: boolean): StoredStates {
  const identifiers = inventoryOf<Identifier>([...inventory, ...entries.map(({ identifier }) => identifier)]);
  if (!mayPack || (identifiers.length <= OBJECT_LIMIT && bytesToTrack(identifiers) <= room))
    return { inventory, manifestConditions: trimToFit(entries, room - sizeOf(inventory)), packed: undefined };

  let packed = '';
  for (const trimmed of trimLevels(entries)) {
    packed = pack({ inventory, entries: trimmed });
    if (packed.length <= room - SHOWN_BYTES) break;
  }
  const troubledFirst = entries.toSorted((a, b) => severityOf(b) - severityOf(a));
  const shown = trimToFit(troubledFirst.slice(0, SHOWN_ENTRIES), Math.min(SHOWN_BYTES, room - packed.length));
  return { inventory: undefined, manifestConditions: shown, packed };
}

/**
 * Throws if even a compressed status would have no room for these objects. Call it before applying
 * any. `used` is the size of the Work without its status.
 */
export function checkPackedRoom(used: number, identifiers: readonly Identifier[]): void {
  const room = BYTE_LIMIT - used - SHOWN_BYTES - identifiers.length * PACKED_ENTRY_BYTES;
  // Compressing takes time, and is needless if the names fit as they are.
  if (sizeOf(identifiers) <= room || pack({ inventory: [...identifiers], entries: [] }).length <= room) return;
  throw tooLargeError(`Its status has no room for the names of ${identifiers.length} objects.`);
}

/** An object that only waits for another says less than the one that it waits for. */
function severityOf(entry: ManifestCondition): number {
  if (hasNothingToReport(entry)) return 0;
  return isHeld(entry) ? 1 : 2;
}

/** Sorted by object, so that the name in an entry compresses against the same name in the inventory. */
function pack({ inventory, entries }: ObjectStates): string {
  const records = [
    ...inventory.map((record) => ({ key: identityOf(record), record })),
    ...entries.map((record) => ({ key: identityOf(record.identifier), record })),
  ].sort((a, b) => compareText(a.key, b.key));
  return gzipSync(JSON.stringify(records.map(({ record }) => record))).toString('base64');
}

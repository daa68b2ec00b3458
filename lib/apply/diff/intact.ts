// Tells from an object alone that applying its manifest again would change nothing, which saves the
// dry run. When in doubt it says no, and the dry run decides.
//
// It takes two witnesses. The values must be those of the manifest. That misses a key which was added
// to a map that the server only replaces whole, but whoever edits a value takes it out of our entry in
// `managedFields`. So that entry must also hold the manifest's fields, no fewer and no more.
import { isJsonObject } from '../../api/values/json.ts';
import { isWithin, type Path, pointerOf, valueAt } from '../paths.ts';
import { type DesiredAndLive, directChanges } from './compare.ts';
import { droppedPaths } from './dropped.ts';
import { memberKeyOf, membersOf, nonStatusEntriesOf, splitOwnedFields, subsetAt } from './managed-fields.ts';

/** The server records no manager for these. */
const IDENTITY = ['/apiVersion', '/kind', '/metadata/name', '/metadata/namespace'];

/** For an object that was last written with this same manifest. */
export function isIntact(pair: DesiredAndLive, manager: string): boolean {
  const { draft, live, ignored } = pair;
  const [entry, another] = nonStatusEntriesOf(live).filter((each) => each.manager === manager);
  if (another || entry?.operation !== 'Apply' || entry.apiVersion !== live.apiVersion) return false;

  const { theirs } = splitOwnedFields(live, manager);
  const holds = (set: unknown, value: unknown, path: Path): boolean =>
    stepsIn(value).every((step) => {
      const [place, inner] = [[...path, step], valueAt(value, [step])];
      const key = memberKeyOf(set, value, step);
      if (key === undefined) return needsNoOwner(inner, place);
      const subset = valueAt(set, [key]);
      // A node with no members is an atomic value, unless others have taken all its members from us.
      const isAtomic = membersOf(subset).length === 0 && membersOf(subsetAt(theirs, draft, place)).length === 0;
      return isAtomic || holds(subset, inner, place);
    });
  const needsNoOwner = (value: unknown, path: Path): boolean =>
    value === undefined ||
    IDENTITY.includes(pointerOf(path)) ||
    ignored.some((each) => isWithin(path, each)) ||
    (Array.isArray(value) && value.length === 0 && valueAt(live, path) === undefined);

  return (
    holds(entry.fieldsV1, draft, []) &&
    directChanges(pair).length === 0 &&
    droppedPaths(live, draft, manager).length === 0
  );
}

function stepsIn(value: unknown): (string | number)[] {
  if (Array.isArray(value)) return [...value.keys()];
  return isJsonObject(value) ? Object.keys(value) : [];
}

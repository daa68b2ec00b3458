// What the previous manifest set and this one does not. Our entry in `managedFields` is the record of the previous
// one, and it no longer lists a field that another manager has changed since.
import type { Draft, Live } from '../../api/object.ts';
import { type Path, valueAt } from '../paths.ts';
import { isDefault } from './defaults.ts';
import { isTextMap } from './equivalence.ts';
import { nonStatusEntriesOf, splitOwnedFields } from './field-owners.ts';
import { type FieldSet, membersOf, stepsOf, subsetAt } from './managed-fields.ts';

/** Only one of their fields may be set, and the rest mean nothing without it. */
export const UNION_FIELDS = /^(conversion|strategy|updateStrategy|postStart|preStop|\w+Probe)$/;

/** Places in the live object, each of which is to go with all that is in it. */
export function droppedPaths(live: Live, draft: Draft, manager: string): Path[] {
  const { ours } = splitOwnedFields(live, manager);
  const others = nonStatusEntriesOf(live).filter((entry) => entry.manager !== manager);

  /** The innermost places that a set holds at or below a place. */
  const leavesOf = (set: unknown, path: Path): Path[] => {
    const members = membersOf(set).flatMap((key) =>
      stepsOf(key, valueAt(live, path)).flatMap((step) => leavesOf(valueAt(set, [key]), [...path, step])),
    );
    return members.length > 0 || !set ? members : [path];
  };

  /**
   * Whether another manager has added something of its own there. One that shares a field with us has written the same
   * block as we did, and the rest of what it holds in it are the server's defaults.
   */
  const holdsTheirs = (path: Path): boolean =>
    others.some(({ fieldsV1 }) => {
      const leaves = leavesOf(subsetAt(fieldsV1, live, path), path);
      return (
        !leaves.some((leaf) => subsetAt(ours, live, leaf)) &&
        leaves.some((leaf) => !isDefault(valueAt(live, leaf), leaf))
      );
    });

  const goesWhole = (path: Path, set: FieldSet): boolean => {
    const field = path.at(-1);
    if (typeof field === 'number' || UNION_FIELDS.test(String(field))) return true;
    // Admission webhooks add labels and list items that no manager owns.
    const isCollection = Array.isArray(valueAt(live, path))
      ? membersOf(set).length > 0
      : isTextMap(path) && field !== 'nodeSelector' && typeof valueAt(live, path) === 'object';
    return !isCollection && !holdsTheirs(path);
  };

  const walk = (set: FieldSet, path: Path, wanted: unknown): Path[] =>
    membersOf(set).flatMap((key) =>
      stepsOf(key, valueAt(live, path)).flatMap((step) => {
        const [place, inner] = [[...path, step], set[key] as FieldSet];
        const [still] = stepsOf(key, wanted);
        if (still !== undefined) return walk(inner, place, valueAt(wanted, [still]));
        return goesWhole(place, inner) ? [place] : walk(inner, place, undefined);
      }),
    );
  return walk(ours, [], draft).filter(([field]) => field !== 'status');
}

const POD_SPECS: readonly Path[] = [
  ['spec'],
  ['spec', 'template', 'spec'],
  ['spec', 'jobTemplate', 'spec', 'template', 'spec'],
];
const ACCOUNT_FIELDS = ['serviceAccountName', 'serviceAccount'];

/**
 * The server copies a pod's account between a field and its deprecated alias, and no manager owns the copy. Left in
 * place, the copy would bring back an account that the manifest has dropped or changed.
 */
export function staleAliases(live: Live, draft: Draft, manager: string): Path[] {
  const { ours } = splitOwnedFields(live, manager);
  return POD_SPECS.flatMap((spec) => {
    const places = ACCOUNT_FIELDS.map((field) => [...spec, field]);
    if (!places.some((place) => subsetAt(ours, live, place))) return [];
    const account = places.map((place) => valueAt(draft, place)).find(Boolean);
    return places.filter(
      (place) => valueAt(draft, place) === undefined && ![undefined, account].includes(valueAt(live, place)),
    );
  });
}

/** The server works a NetworkPolicy's types out from its rules only when there are none, so they outlive the rules. */
export function stalePolicyTypes(live: Live, draft: Draft): Path[] {
  const place = ['spec', 'policyTypes'];
  if (live.kind !== 'NetworkPolicy' || valueAt(draft, place) !== undefined) return [];
  const hasEgress = (object: Draft): boolean => Boolean(valueAt(object, ['spec', 'egress', 0]));
  return hasEgress(live) === hasEgress(draft) ? [] : [place];
}

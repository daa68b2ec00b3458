// Finds the fields that the previous manifest set and the current one does not. The previous
// manifest is not stored: our entry in `managedFields` is the record of it. That entry no longer
// lists a field that another manager has changed since, so such a field stays.
import type { Draft, Live } from '../../api/object.ts';
import { type Path, valueAt } from '../paths.ts';
import { isDefault } from './defaults.ts';
import { isTextMap } from './equivalence.ts';
import { type FieldSet, membersOf, nonStatusEntriesOf, splitOwnedFields, stepsOf, subsetAt } from './managed-fields.ts';

/**
 * Objects that hold one of several alternatives, such as a probe's `httpGet` or `exec`. Their other
 * fields mean nothing without it, so they are replaced or removed whole.
 */
export const UNION_FIELDS = /^(conversion|strategy|updateStrategy|postStart|preStop|\w+Probe)$/;

/** The paths in the live object that are to be removed, each with everything below it. */
export function droppedPaths(live: Live, draft: Draft, manager: string): Path[] {
  const { ours } = splitOwnedFields(live, manager);
  const others = nonStatusEntriesOf(live).filter((entry) => entry.manager !== manager);

  /** The innermost paths that a field set holds at or below `path`. */
  const leavesOf = (set: unknown, path: Path): Path[] => {
    const members = membersOf(set).flatMap((key) =>
      stepsOf(key, valueAt(live, path)).flatMap((step) => leavesOf(valueAt(set, [key]), [...path, step])),
    );
    return members.length > 0 || !set ? members : [path];
  };

  /**
   * Whether another manager has added something of its own below the path. A manager that shares a
   * field with us there does not count: it wrote the same block as we did, and whatever else it
   * owns in it are the server's defaults.
   */
  const hasOthersFields = (path: Path): boolean =>
    others.some(({ fieldsV1 }) => {
      const leaves = leavesOf(subsetAt(fieldsV1, live, path), path);
      return (
        !leaves.some((leaf) => subsetAt(ours, live, leaf)) &&
        leaves.some((leaf) => !isDefault(valueAt(live, leaf), leaf))
      );
    });

  /** Whether a dropped value is removed entirely, or only the parts of it that we own. */
  const goesWhole = (path: Path, set: FieldSet): boolean => {
    const field = path.at(-1);
    if (typeof field === 'number' || UNION_FIELDS.test(String(field))) return true;
    // Admission webhooks add labels and list items that no manager owns, so such collections lose
    // only our own members.
    const isCollection = Array.isArray(valueAt(live, path))
      ? membersOf(set).length > 0
      : isTextMap(path) && field !== 'nodeSelector' && typeof valueAt(live, path) === 'object';
    return !isCollection && !hasOthersFields(path);
  };

  const walk = (set: FieldSet, path: Path, wanted: unknown): Path[] =>
    membersOf(set).flatMap((key) =>
      stepsOf(key, valueAt(live, path)).flatMap((step) => {
        const [place, inner] = [[...path, step], set[key] as FieldSet];
        const [stepInDraft] = stepsOf(key, wanted);
        if (stepInDraft !== undefined) return walk(inner, place, valueAt(wanted, [stepInDraft]));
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
 * The server copies a pod's `serviceAccountName` to and from its deprecated alias `serviceAccount`,
 * and no manager owns the copy. This finds a copy that would bring back an account which the
 * manifest has dropped or changed.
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

/**
 * The server derives a NetworkPolicy's `policyTypes` from its rules only when the field is empty.
 * So the field has to be removed when the manifest gains or loses its egress rules.
 */
export function stalePolicyTypes(live: Live, draft: Draft): Path[] {
  const place = ['spec', 'policyTypes'];
  if (live.kind !== 'NetworkPolicy' || valueAt(draft, place) !== undefined) return [];
  const hasEgress = (object: Draft): boolean => Boolean(valueAt(object, ['spec', 'egress', 0]));
  return hasEgress(live) === hasEgress(draft) ? [] : [place];
}

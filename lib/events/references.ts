import { type Key, keyText } from '../api/key.ts';
import { type RequestKey, requestKeyText } from '../core/key.ts';
import type { Observation } from './rules.ts';

/**
 * An index of which objects refer to which related objects, in one cluster. If a related object
 * changes before a new reference to it has arrived here, nothing is lost: the reference arrives as a
 * change to the referring object, and that has it reconciled anyway.
 */
export class References {
  readonly #referrers = new Map<string, Map<string, Key>>();

  /**
   * Updates the index for a change to any object. Returns the objects that refer to that one, or the
   * lookups that will find them. No lookup is made where the reconciler has no objects.
   */
  observe(before: Observation | undefined, after: Observation | undefined): RequestKey[] {
    if (before?.fingerprint === after?.fingerprint) return [];
    for (const reference of before?.refersTo ?? []) {
      const referrers = this.#referrers.get(reference);
      for (const key of before?.keys ?? []) referrers?.delete(keyText(key));
      if (referrers?.size === 0) this.#referrers.delete(reference);
    }
    for (const reference of after?.refersTo ?? []) {
      const referrers = this.#referrers.get(reference) ?? new Map<string, Key>();
      for (const key of after?.keys ?? []) referrers.set(keyText(key), key);
      this.#referrers.set(reference, referrers);
    }
    const referrers = this.#referrers.get((after ?? before)?.reference ?? '');
    if (!referrers) return [];
    const lookups = [before?.lookup ?? [], after?.lookup ?? []].flat();
    const distinct = lookups.length > 0 ? new Map(lookups.map((key) => [requestKeyText(key), key])) : referrers;
    return [...distinct.values()];
  }
}

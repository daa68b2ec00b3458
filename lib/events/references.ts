import { type Key, keyText } from '../api/key.ts';
import type { Observation } from './rules.ts';

/**
 * Who refers to what, in one cluster. A change that comes before a new reference is known here is not lost: the
 * annotation that makes it known wakes its object too.
 */
export class References {
  readonly #referrers = new Map<string, Map<string, Key>>();

  /** Takes note of any change, and returns the objects that refer to the one that changed. */
  observe(before: Observation | undefined, after: Observation | undefined): Key[] {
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
    const changed = (after ?? before)?.reference;
    return changed ? [...(this.#referrers.get(changed)?.values() ?? [])] : [];
  }
}

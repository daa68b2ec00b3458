/**
 * Sends each request once, and shares its answer or its failure among all who ask, even
 * concurrently.
 */
export class RequestCache {
  readonly #answers = new Map<string, Promise<unknown>>();

  /** Every call with the same `key` must ask for the same thing. */
  get<T>(key: string, request: () => Promise<T>): Promise<T> {
    if (!this.#answers.has(key)) this.#answers.set(key, request());
    return this.#answers.get(key) as Promise<T>;
  }

  clear(): void {
    this.#answers.clear();
  }
}

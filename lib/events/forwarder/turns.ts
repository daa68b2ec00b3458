/**
 * A queue that is fair to groups: it hands out one item of each group in turn. With several levels of
 * groups, a group's turn is shared among its own groups in the same way.
 */
export class Turns<Item> {
  readonly #levels: readonly ((item: Item) => string)[];
  /** In the order of their next turns. None is empty. */
  readonly #groups = new Map<string, Turns<Item>>();
  /** Used only where no level is left. */
  readonly #items = new Set<Item>();

  /** Each level names an item's group. */
  constructor(...levels: readonly ((item: Item) => string)[]) {
    this.#levels = levels;
  }

  get isEmpty(): boolean {
    return this.#groups.size === 0 && this.#items.size === 0;
  }

  /** Whether the outermost group of this name has any item. */
  has(group: string): boolean {
    return this.#groups.has(group);
  }

  groups(): string[] {
    return [...this.#groups.keys()];
  }

  add(item: Item): void {
    const [groupOf, ...inner] = this.#levels;
    if (!groupOf) return void this.#items.add(item);
    const group = this.#groups.get(groupOf(item)) ?? new Turns(...inner);
    this.#groups.set(groupOf(item), group);
    group.add(item);
  }

  /** Removes and returns the item whose turn it is, among all or in one outermost group. */
  take(from: string | undefined = this.#groups.keys().next().value): Item | undefined {
    if (from === undefined) {
      const [first] = this.#items;
      this.#items.delete(first as Item);
      return first;
    }
    const group = this.#groups.get(from);
    const item = group?.take();
    this.#groups.delete(from);
    if (group && !group.isEmpty) this.#groups.set(from, group);
    return item;
  }
}

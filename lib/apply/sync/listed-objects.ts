// Reads many objects of one kind and namespace with a list, in place of a request for each.
//
// A list only ever shows that an object needs nothing. One that it lacks, or that needs a closer look,
// is read by its name. So it does no harm if the account may not list, or if the list is cut short.
import { MANAGED_LABEL } from '../../api/key.ts';
import type { Kind, Live } from '../../api/object.ts';
import { toJson } from '../../api/values/json.ts';
import { type ApplyContext, throwIfPassMustEnd } from '../context.ts';
import type { Identifier } from '../manifests/identity.ts';
import type { DesiredObject, PlannedObject } from '../manifests/plan.ts';
import { RequestCache } from '../request-cache.ts';

/** Fewer objects than this cost the server less when they are read one by one. */
const FEWEST_TO_LIST = 4;
/**
 * No label tells one Work's objects from another's. A list is given up after this many objects for
 * each that is wanted, so that its cost does not grow with the neighbours.
 */
const LISTED_PER_WANTED = 3;
/** What the server adds to a manifest, apart from the `managedFields` that about double it. */
const SERVER_BYTES = 2000;

export class ListedObjects {
  readonly #context: ApplyContext;
  readonly #wanted: Map<string, DesiredObject[]>;
  readonly #lists = new RequestCache();

  /** `wanted` are those of `all` the Work's objects that the pass is to read, and expects to find unchanged. */
  constructor(context: ApplyContext, wanted: readonly DesiredObject[], all: readonly PlannedObject[]) {
    const totals = Map.groupBy(all, ({ identifier }) => collectionOf(identifier));
    const isWorthListing = ([collection, { length }]: [string, DesiredObject[]]): boolean =>
      length >= FEWEST_TO_LIST && length * LISTED_PER_WANTED >= (totals.get(collection)?.length ?? 0);
    this.#context = context;
    this.#wanted = new Map(
      [...Map.groupBy(wanted, ({ identifier }) => collectionOf(identifier))].filter(isWorthListing),
    );
  }

  /** The object as its list had it. Each is handed out once, so that a second look is a fresh one. */
  async take({ identifier }: DesiredObject, kind: Kind): Promise<Live | undefined> {
    const collection = collectionOf(identifier);
    const wanted = this.#wanted.get(collection);
    if (!wanted) return undefined;
    const listed = await this.#lists.get(collection, () => this.#list(kind, identifier.namespace, wanted));
    const live = listed.get(identifier.name);
    listed.delete(identifier.name);
    return live;
  }

  async #list(kind: Kind, namespace: string, wanted: readonly DesiredObject[]): Promise<Map<string, Live>> {
    const { target, owner } = this.#context;
    const names = new Set(wanted.map(({ identifier }) => identifier.name));
    const selector = { namespace: namespace || undefined, labelSelector: `${MANAGED_LABEL}=${owner.reconciler}` };
    const bytes = (2 * wanted.reduce((sum, { draft }) => sum + toJson(draft).length, 0)) / names.size + SERVER_BYTES;
    const found = new Map<string, Live>();
    try {
      for await (const live of target.asAccount.scan?.(kind, selector, bytes, names.size * LISTED_PER_WANTED) ?? []) {
        if (names.has(live.metadata.name)) found.set(live.metadata.name, live);
        if (found.size === names.size) break;
      }
    } catch (error) {
      throwIfPassMustEnd(this.#context, error);
    }
    return found;
  }
}

function collectionOf({ group, version, kind, namespace }: Identifier): string {
  return `${group}/${version}/${kind}/${namespace}`;
}

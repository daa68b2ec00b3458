import { isOwnedBy, MANAGED_LABEL, OWNER_ANNOTATION } from '../core/key.ts';
import type { Kind, Live } from '../core/object.ts';
import { describe, groupKindOf, type Identifier } from './identity.ts';
import { type Keeper, keeperOf } from './keeper.ts';
import { inStages } from './order.ts';
import { namespaceState, type Site, throwIfGeneral } from './site.ts';

export interface Teardown {
  /** What must stay in the inventory. */
  remaining: Identifier[];
  failures: { identifier: Identifier; error: unknown }[];
  /** A sentence for each object that has been deleted and is still there. */
  lingering: string[];
}

/**
 * Deletes objects in reverse dependency order, or with `keepAll` only lets go of them. The inventory is a hint and no
 * authority: only an object that carries the owner's mark is touched, and only that very object, by its uid.
 */
export async function tearDown(
  site: Site,
  inventory: readonly Identifier[],
  { keepAll = false, wanted = [] }: { keepAll?: boolean; wanted?: readonly Identifier[] } = {},
): Promise<Teardown> {
  const result: Teardown = { remaining: [], failures: [], lingering: [] };
  const keeper = keepAll ? 'all' : keeperOf(site.target.account, wanted);
  const stateOf = once((namespace) => namespaceState(site, namespace));
  const kindOf = once((group, kind) => site.target.asController.discoverAnyVersion(group, kind));

  for (const stage of inStages(inventory, (identifier) => identifier).toReversed()) {
    // What is left may still need its account, its rights or its CRD in order to go.
    if (result.remaining.length > 0 && !keepAll) return { ...result, remaining: [...result.remaining, ...stage] };
    for (const identifier of stage.toReversed()) {
      try {
        // A namespace on its way out takes everything in it, and our right to look first of all.
        const namespace = groupKindOf(identifier) === 'Namespace' ? identifier.name : identifier.namespace;
        if (namespace && (await stateOf(namespace)) !== 'active') continue;
        const kind = await kindOf(identifier.group, identifier.kind);
        const left = kind && (await remove(site, kind, identifier, keeper));
        if (!left) continue;
        const { finalizers } = left.metadata;
        result.lingering.push(
          `${describe(identifier)} is being deleted${finalizers?.length ? `, held by ${finalizers.join(', ')}` : ''}.`,
        );
      } catch (error) {
        throwIfGeneral(site, error);
        result.failures.push({ identifier, error });
      }
      result.remaining.push(identifier);
    }
  }
  return result;
}

/** Resolves to the object if it is still ours and still there afterwards. */
async function remove(
  site: Site,
  kind: Kind,
  identifier: Identifier,
  keeper: Keeper | 'all',
): Promise<Live | undefined> {
  const { asAccount } = site.target;
  const live = await asAccount.get(kind, identifier);
  if (!live || !isOwnedBy(live.metadata, site.owner)) return undefined;
  const { uid, resourceVersion, deletionTimestamp } = live.metadata;
  if (deletionTimestamp) return live;

  const reason = keeper !== 'all' && keeper(identifier, live);
  if (keeper === 'all' || reason) {
    const unmarked = { resourceVersion, labels: { [MANAGED_LABEL]: null }, annotations: { [OWNER_ANNOTATION]: null } };
    await asAccount.patch(kind, identifier, { metadata: unmarked });
    if (reason) site.event({ reason: 'Kept', message: `${describe(identifier)} was kept: ${reason}` });
    return undefined;
  }
  await asAccount.delete(kind, identifier, { uid });
  const after = await asAccount.get(kind, identifier);
  return after?.metadata.uid === uid ? after : undefined;
}

/** Asks each question once per teardown. */
function once<T>(ask: (...words: string[]) => Promise<T>): (...words: string[]) => Promise<T> {
  const answers = new Map<string, Promise<T>>();
  return (...words) => {
    const answer = answers.get(words.join('/')) ?? ask(...words);
    answers.set(words.join('/'), answer);
    return answer;
  };
}

// Removes one object from a Work: deletes it, keeps it without an owner, or leaves it for a sibling
// Work to take over.
import { isStatus } from '../../api/errors.ts';
import { isOwnedBy, MANAGED_LABEL, OWNER_ANNOTATION } from '../../api/key.ts';
import { Namespace } from '../../api/kinds.ts';
import type { Kind, Live } from '../../api/object.ts';
import { type ApplyContext, type Propagation, readNamespaceState, throwIfPassMustEnd } from '../context.ts';
import {
  DELETION_POLICY,
  HASH_ANNOTATION,
  isDeletable,
  propagationOf,
  RELEASED_ANNOTATION,
  SPARED_ANNOTATION,
} from '../manifests/annotations.ts';
import { describeIdentifier, type Identifier, isCrd, isNamespace } from '../manifests/identity.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { isWorkload } from '../manifests/order.ts';
import { RequestCache } from '../request-cache.ts';
import { findWorkloadUsing, listPodsOrThrow } from './in-use.ts';
import { contains, createKeepRule, type KeepRule } from './keep-rules.ts';
import { refersTo, type SiblingObject, type SiblingWorks } from './siblings.ts';

export interface RemovalOptions {
  propagationPolicy: Propagation;
  siblings: SiblingWorks;
  /** Delete nothing, and only remove our label and annotations. @default false */
  keepAll?: boolean;
  /**
   * The Work is about to go, so an object that a pod still uses is kept instead of waited for.
   * @default false
   */
  isLastChance?: boolean;
  /** The objects that stay applied. @default none */
  wanted?: readonly Identifier[];
  /**
   * The Work's manifests. One that says to keep its object counts even if it has not been applied.
   * @default none
   */
  manifests?: readonly Manifest[];
}

export type Removal =
  /** It no longer exists, is no longer ours, or is terminating and need not be waited for. */
  | { outcome: 'gone'; wasDeleted?: boolean }
  /** It stays in the cluster, without our label and annotations. */
  | { outcome: 'kept'; reason: string | undefined }
  /** It stays ours until another Work takes it over, or until pods stop using it. */
  | { outcome: 'deferred'; message: string }
  /** It was deleted, and is still there. */
  | { outcome: 'terminating'; live: Live }
  | { outcome: 'failed'; error: unknown };

export interface OwnedObject {
  kind: Kind;
  live: Live;
}

/**
 * Serves one teardown, and shares the answers about namespaces, kinds and pods among its objects.
 */
export class Remover {
  readonly #context: ApplyContext;
  readonly #options: RemovalOptions;
  readonly #keepRule: KeepRule;
  readonly #kept: readonly Identifier[];
  readonly #cache = new RequestCache();

  /** `kept` lists the objects that were kept. The caller adds to it as the teardown goes on. */
  constructor(context: ApplyContext, options: RemovalOptions, kept: readonly Identifier[]) {
    this.#context = context;
    this.#options = options;
    this.#keepRule = createKeepRule(context.target.account, options.wanted ?? []);
    this.#kept = kept;
  }

  /** Throws only when the whole pass must end. */
  async remove(identifier: Identifier): Promise<Removal> {
    const first = await this.#tryToRemove(identifier);
    if (first.outcome !== 'failed' || !isStatus(first.error, 403, 404, 405, 409)) return first;
    // The object's CRD or namespace may have gone during the call, or another object may have taken
    // its name. A second try with fresh answers finds that out.
    this.#cache.clear();
    return this.#tryToRemove(identifier);
  }

  /** The object, if it exists and has the Work's ownership annotation. */
  async findOwned(identifier: Identifier): Promise<OwnedObject | undefined> {
    const kind = isNamespace(identifier) ? (Namespace as Kind) : await this.#discoverKind(identifier);
    const live = kind && (await this.#read(kind, identifier));
    return kind && live && isOwnedBy(live.metadata, this.#context.owner) ? { kind, live } : undefined;
  }

  /**
   * The names of the sibling Works that list the object, any of which may take it over. A Namespace
   * has none, because Works share a Namespace instead of handing it over.
   */
  async findSuccessors(identifier: Identifier): Promise<string[]> {
    if (isNamespace(identifier)) return [];
    const byName = await this.#cache.get('sibling objects by name', async () =>
      Map.groupBy(await this.#listWantedBySiblings(), (each) => each.identifier.name),
    );
    const namesakes = byName.get(identifier.name) ?? [];
    return namesakes.filter((each) => refersTo(each.identifier, identifier)).map(({ work }) => work);
  }

  async #tryToRemove(identifier: Identifier): Promise<Removal> {
    try {
      return await this.#remove(identifier);
    } catch (error) {
      throwIfPassMustEnd(this.#context, error);
      return { outcome: 'failed', error };
    }
  }

  async #remove(identifier: Identifier): Promise<Removal> {
    const { keepAll, isLastChance } = this.#options;
    const owned = await this.findOwned(identifier);
    if (!owned) return { outcome: 'gone' };
    const { live } = owned;
    if (live.metadata.deletionTimestamp)
      return keepAll || this.#isOwnNamespace(identifier) ? { outcome: 'gone' } : { outcome: 'terminating', live };
    if (keepAll) return this.#keep(identifier, owned);

    const [successor] = await this.findSuccessors(identifier);
    if (successor !== undefined) return this.#release(identifier, owned, successor);

    const siblingNeed = await this.#findSiblingNeed(identifier, live);
    const reason =
      this.#keepRule(identifier, live) ??
      this.#keptByManifest(identifier, live) ??
      siblingNeed ??
      (await this.#findKeptContent(identifier, live));
    if (reason !== undefined) return this.#keep(identifier, owned, { reason, forSibling: siblingNeed !== undefined });

    const workload = await this.#findWorkloadUsing(identifier);
    if (!workload) return this.#delete(identifier, owned);
    if (isLastChance) return this.#keep(identifier, owned, { reason: `a pod of ${workload} uses it.` });
    return { outcome: 'deferred', message: `it is pruned once no pod of ${workload} uses it.` };
  }

  async #delete(identifier: Identifier, { kind, live }: OwnedObject): Promise<Removal> {
    const { uid } = live.metadata;
    const propagationPolicy = propagationOf(live.metadata, this.#options.propagationPolicy);
    await this.#context.target.asAccount.delete(kind, identifier, { uid, propagationPolicy });
    const after = await this.#read(kind, identifier);
    const mustWait = after?.metadata.uid === uid && !this.#isOwnNamespace(identifier);
    return mustWait ? { outcome: 'terminating', live: after } : { outcome: 'gone', wasDeleted: true };
  }

  /** Removes our label and annotations. A `reason` is recorded in an Event. */
  async #keep(
    identifier: Identifier,
    { kind, live }: OwnedObject,
    { reason, forSibling }: { reason?: string; forSibling?: boolean } = {},
  ): Promise<Removal> {
    const { target, event } = this.#context;
    const names = [OWNER_ANNOTATION, HASH_ANNOTATION, SPARED_ANNOTATION, RELEASED_ANNOTATION];
    // It was this Work's manifest that allowed the deletion. A sibling that takes the object over
    // must not inherit that permission.
    if (forSibling && live.metadata.annotations?.[DELETION_POLICY] === 'Delete') names.push(DELETION_POLICY);
    const annotations = Object.fromEntries(names.map((name) => [name, null]));
    await target.asAccount.patch(kind, identifier, {
      metadata: { resourceVersion: live.metadata.resourceVersion, labels: { [MANAGED_LABEL]: null }, annotations },
    });
    if (reason) event({ reason: 'Kept', message: `${describeIdentifier(identifier)} was kept: ${reason}` });
    return { outcome: 'kept', reason };
  }

  /**
   * Lets a sibling take the object over. It stays ours until then, so that it is still pruned if
   * none ever does.
   */
  async #release(identifier: Identifier, { kind, live }: OwnedObject, successor: string): Promise<Removal> {
    const { annotations, resourceVersion } = live.metadata;
    if (annotations?.[RELEASED_ANNOTATION] !== 'true') {
      const metadata = { resourceVersion, annotations: { [RELEASED_ANNOTATION]: 'true' } };
      await this.#context.target.asAccount.patch(kind, identifier, { metadata });
    }
    return { outcome: 'deferred', message: `it is left in place for the Work ${successor}, which lists it.` };
  }

  /**
   * The namespace that holds the Work cannot go before the Work has, so waiting for it would never
   * end.
   */
  #isOwnNamespace(identifier: Identifier): boolean {
    const { owner, target } = this.#context;
    return isNamespace(identifier) && identifier.name === owner.namespace && target.cluster === owner.cluster;
  }

  /**
   * The workloads of sibling Works count too, since one may have moved there with its old pods
   * still running.
   */
  async #findWorkloadUsing(identifier: Identifier): Promise<string | undefined> {
    const workloads = await this.#cache.get('all workloads', async () => {
      const theirs = (await this.#listWantedBySiblings()).map((each) => each.identifier);
      return [...(this.#options.wanted ?? []), ...theirs].filter(isWorkload);
    });
    return findWorkloadUsing(identifier, workloads, (namespace) =>
      this.#cache.get(`pods in ${namespace}`, () => listPodsOrThrow(this.#context, namespace)),
    );
  }

  /** Says why a Namespace or a CRD must stay for the sake of a sibling Work, if it must. */
  async #findSiblingNeed(identifier: Identifier, live: Live): Promise<string | undefined> {
    const isContainer = isNamespace(identifier) || isCrd(identifier);
    if (!isContainer || !isDeletable(identifier, live.metadata)) return undefined;
    const inventories = (await this.#options.siblings.listInventories()).filter(({ leaving }) => !leaving);
    const needed = [...(await this.#listWantedBySiblings()), ...inventories].find(
      (each) => refersTo(each.identifier, identifier) || contains(identifier, live, each.identifier),
    );
    return needed && `the Work ${needed.work} has ${needed.identifier.kind} ${needed.identifier.name}.`;
  }

  /**
   * Says so if the object would be kept once its manifest's labels and annotations were applied.
   */
  #keptByManifest(identifier: Identifier, live: Live): string | undefined {
    const { namespace } = this.#context;
    const draft = this.#options.manifests?.find(({ identifier: written }) =>
      refersTo({ ...written, namespace: written.namespace || namespace }, identifier),
    )?.draft;
    const labels = { ...live.metadata.labels, ...draft?.metadata.labels };
    const annotations = { ...live.metadata.annotations, ...draft?.metadata.annotations };
    const metadata = { ...live.metadata, labels, annotations };
    return isDeletable(identifier, metadata) ? undefined : 'its manifest says to keep it.';
  }

  /**
   * Says why a Namespace or a CRD must stay for the sake of an object that was kept, if it must.
   */
  async #findKeptContent(container: Identifier, live: Live): Promise<string | undefined> {
    for (const inside of this.#kept.filter((each) => contains(container, live, each))) {
      const kind = await this.#discoverKind(inside);
      if (kind && (await this.#context.target.asAccount.get(kind, inside)))
        return `${describeIdentifier(inside)}, which is kept, would go with it.`;
    }
    return undefined;
  }

  async #listWantedBySiblings(): Promise<SiblingObject[]> {
    return (await this.#options.siblings.listDesired()).filter(({ leaving }) => !leaving);
  }

  /**
   * A Namespace is read as the controller, because deleting it also deletes the account's
   * RoleBindings in it.
   */
  #read(kind: Kind, identifier: Identifier): Promise<Live | undefined> {
    const { asAccount, asController } = this.#context.target;
    return (isNamespace(identifier) ? asController : asAccount).get(kind, identifier);
  }

  /**
   * Undefined if the object is as good as gone: its kind is not served, or its namespace is
   * terminating or gone.
   */
  async #discoverKind({ group, kind, namespace }: Identifier): Promise<Kind | undefined> {
    const context = this.#context;
    if (namespace) {
      const state = await this.#cache.get(`namespace ${namespace}`, () => readNamespaceState(context, namespace));
      if (state !== 'active') return undefined;
    }
    return this.#cache.get(`kind ${group}/${kind}`, () => context.target.asController.discoverAnyVersion(group, kind));
  }
}

// Removes one object from a Work: deletes it, lets go of it, or leaves it for another Work.
import { isStatus } from '../../api/errors.ts';
import { isOwnedBy, MANAGED_LABEL, OWNER_ANNOTATION } from '../../api/key.ts';
import { Namespace } from '../../api/kinds.ts';
import type { Kind, Live } from '../../api/object.ts';
import { type ApplyContext, readNamespaceState, throwIfPassMustEnd } from '../context.ts';
import {
  DELETION_POLICY,
  HASH_ANNOTATION,
  isDeletable,
  type Propagation,
  propagationOf,
  RELEASED_ANNOTATION,
  SPARED_ANNOTATION,
} from '../manifests/annotations.ts';
import { describeIdentifier, groupKindOf, type Identifier, isCrd } from '../manifests/identity.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { isWorkload } from '../manifests/order.ts';
import { findWorkloadUsing, listPods } from './in-use.ts';
import { contains, createKeepRule, type KeepRule } from './keep-rules.ts';
import { refersTo, type SiblingObject, type SiblingWorks } from './siblings.ts';

export interface RemovalOptions {
  propagationPolicy: Propagation;
  siblings: SiblingWorks;
  /** Only take our mark off. @default false */
  keepAll?: boolean;
  /** The Work is about to go, so an object that a pod still uses is let go instead of waited for. @default false */
  isLastChance?: boolean;
  /** What stays applied. @default nothing */
  wanted?: readonly Identifier[];
  /** The manifests, whose wish to keep an object counts even if it was never applied. @default none */
  manifests?: readonly Manifest[];
}

/** `deferred` says who is still to take it or stop using it. `left` is an object that was deleted and lingers. */
export type End = 'gone' | 'kept' | { deferred: string } | { left: Live } | { error: unknown };

export interface Found {
  kind: Kind;
  live: Live;
}

export class Remover {
  readonly #context: ApplyContext;
  readonly #options: RemovalOptions;
  readonly #keeper: KeepRule;
  readonly #kept: readonly Identifier[];
  readonly #answers = new Map<string, Promise<unknown>>();

  constructor(context: ApplyContext, options: RemovalOptions, kept: readonly Identifier[]) {
    this.#context = context;
    this.#options = options;
    this.#keeper = createKeepRule(context.target.account, options.wanted ?? []);
    this.#kept = kept;
  }

  async remove(identifier: Identifier): Promise<End> {
    try {
      return await this.#remove(identifier);
    } catch (error) {
      throwIfPassMustEnd(this.#context, error);
      if (!isStatus(error, 403, 404, 405, 409)) return { error };
    }
    // Its CRD or its namespace may have gone during the call, or another object may have taken its name.
    this.#answers.clear();
    return this.#remove(identifier).catch((error: unknown) => {
      throwIfPassMustEnd(this.#context, error);
      return { error };
    });
  }

  /** The object, if it is there and carries the owner's mark. */
  async find(identifier: Identifier): Promise<Found | undefined> {
    const kind = isNamespace(identifier) ? (Namespace as Kind) : await this.#kindOf(identifier);
    const live = kind && (await this.#read(kind, identifier));
    return kind && live && isOwnedBy(live.metadata, this.#context.owner) ? { kind, live } : undefined;
  }

  /** The Works that list the object. Each may take it over as it is. A Namespace is shared instead. */
  async heirsOf(identifier: Identifier): Promise<string[]> {
    if (isNamespace(identifier)) return [];
    const byName = await this.#once('listings by name', async () =>
      Map.groupBy(await this.#wantedByOthers(), (each) => each.identifier.name),
    );
    return (byName.get(identifier.name) ?? []).flatMap((each) =>
      refersTo(each.identifier, identifier) ? each.work : [],
    );
  }

  async #remove(identifier: Identifier): Promise<End> {
    const { target, owner, event } = this.#context;
    const { keepAll } = this.#options;
    const found = await this.find(identifier);
    if (!found) return 'gone';
    const { kind, live } = found;
    const { uid, resourceVersion, deletionTimestamp } = live.metadata;
    // The Work's own namespace waits for the Work.
    const waitsForUs =
      isNamespace(identifier) && identifier.name === owner.namespace && target.cluster === owner.cluster;
    if (deletionTimestamp) return waitsForUs || keepAll ? 'gone' : { left: live };

    const heirs = keepAll ? [] : await this.heirsOf(identifier);
    if (heirs.length > 0) return this.#release(identifier, found, heirs);
    const other = keepAll ? undefined : await this.#neededByOther(identifier, live);
    let reason = keepAll
      ? ''
      : (this.#keeper(identifier, live) ??
        this.#spared(identifier, live) ??
        other ??
        (await this.#shelters(identifier, live)));
    const user = reason === undefined ? await this.#findUser(identifier) : undefined;
    if (user && !this.#options.isLastChance) return { deferred: `it is pruned once no pod of ${user} uses it.` };
    if (user) reason = `a pod of ${user} uses it.`;
    if (reason !== undefined) {
      // This Work's leave to delete it must not pass to the Work that takes it next.
      const isDoomed = other !== undefined && live.metadata.annotations?.[DELETION_POLICY] === 'Delete';
      const ours = [
        OWNER_ANNOTATION,
        HASH_ANNOTATION,
        SPARED_ANNOTATION,
        RELEASED_ANNOTATION,
        ...(isDoomed ? [DELETION_POLICY] : []),
      ];
      const annotations = Object.fromEntries(ours.map((name) => [name, null]));
      await target.asAccount.patch(kind, identifier, {
        metadata: { resourceVersion, labels: { [MANAGED_LABEL]: null }, annotations },
      });
      if (reason) event({ reason: 'Kept', message: `${describeIdentifier(identifier)} was kept: ${reason}` });
      return 'kept';
    }
    const propagationPolicy = propagationOf(live.metadata, this.#options.propagationPolicy);
    await target.asAccount.delete(kind, identifier, { uid, propagationPolicy });
    const after = await this.#read(kind, identifier);
    return after?.metadata.uid === uid && !waitsForUs ? { left: after } : 'gone';
  }

  /** The workloads of other Works count too, since one may have moved there with its pods as they were. */
  async #findUser(identifier: Identifier): Promise<string | undefined> {
    const workloads = await this.#once('all workloads', async () => {
      const theirs = (await this.#wantedByOthers()).map((each) => each.identifier);
      return [...(this.#options.wanted ?? []), ...theirs].filter(isWorkload);
    });
    return findWorkloadUsing(identifier, workloads, (namespace) =>
      this.#once(`pods in ${namespace}`, () => listPods(this.#context, namespace)),
    );
  }

  /** It stays ours until an heir takes it, so that it is still pruned if none ever does. */
  async #release(identifier: Identifier, { kind, live }: Found, heirs: string[]): Promise<End> {
    const { annotations, resourceVersion } = live.metadata;
    if (annotations?.[RELEASED_ANNOTATION] !== 'true') {
      const metadata = { resourceVersion, annotations: { [RELEASED_ANNOTATION]: 'true' } };
      await this.#context.target.asAccount.patch(kind, identifier, { metadata });
    }
    return { deferred: `it is left in place for the Work ${heirs[0]}, which lists it.` };
  }

  /** Why a Namespace or a CRD must stay for the sake of another Work. */
  async #neededByOther(identifier: Identifier, live: Live): Promise<string | undefined> {
    const isContainer = isNamespace(identifier) || isCrd(identifier);
    if (!isContainer || !isDeletable(identifier, live.metadata)) return undefined;
    const held = (await this.#options.siblings.holdings()).filter(({ leaving }) => !leaving);
    const other = [...(await this.#wantedByOthers()), ...held].find(
      (each) => refersTo(each.identifier, identifier) || contains(identifier, live, each.identifier),
    );
    return other && `the Work ${other.work} has ${other.identifier.kind} ${other.identifier.name}.`;
  }

  #spared(identifier: Identifier, live: Live): string | undefined {
    const { namespace } = this.#context.owner;
    const { draft } =
      this.#options.manifests?.find(({ identifier: written }) =>
        refersTo({ ...written, namespace: written.namespace || namespace }, identifier),
      ) ?? {};
    const labels = { ...live.metadata.labels, ...draft?.metadata.labels };
    const annotations = { ...live.metadata.annotations, ...draft?.metadata.annotations };
    const metadata = { ...live.metadata, labels, annotations };
    return isDeletable(identifier, metadata) ? undefined : 'its manifest says to keep it.';
  }

  /** Why a Namespace or a CRD must stay for the sake of an object that was kept. */
  async #shelters(container: Identifier, live: Live): Promise<string | undefined> {
    for (const inside of this.#kept.filter((each) => contains(container, live, each))) {
      const kind = await this.#kindOf(inside);
      if (kind && (await this.#context.target.asAccount.get(kind, inside)))
        return `${describeIdentifier(inside)}, which is kept, would go with it.`;
    }
    return undefined;
  }

  async #wantedByOthers(): Promise<SiblingObject[]> {
    return (await this.#options.siblings.listings()).filter(({ leaving }) => !leaving);
  }

  /** A namespace on its way out takes the account's bindings first, so it is read as the controller. */
  #read(kind: Kind, identifier: Identifier): Promise<Live | undefined> {
    const { asAccount, asController } = this.#context.target;
    return (isNamespace(identifier) ? asController : asAccount).get(kind, identifier);
  }

  /** Undefined if the object is as good as gone: its kind is not served, or its namespace is taking it along. */
  async #kindOf({ group, kind, namespace }: Identifier): Promise<Kind | undefined> {
    const context = this.#context;
    if (namespace && (await this.#once(namespace, () => readNamespaceState(context, namespace))) !== 'active')
      return undefined;
    return this.#once(`${group}/${kind}`, () => context.target.asController.discoverAnyVersion(group, kind));
  }

  #once<T>(question: string, ask: () => Promise<T>): Promise<T> {
    if (!this.#answers.has(question)) this.#answers.set(question, ask());
    return this.#answers.get(question) as Promise<T>;
  }
}

function isNamespace(identifier: Identifier): boolean {
  return groupKindOf(identifier) === 'Namespace';
}

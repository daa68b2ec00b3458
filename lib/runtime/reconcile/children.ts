import type { Child, Children } from '../../api/context.ts';
import { ConfigError } from '../../api/errors.ts';
import { type Key, MANAGED_LABEL, marked } from '../../api/key.ts';
import type { Kube } from '../../api/kube.ts';
import { controllerOf, type Kind, type Live, type Ref, resourceName, titleOf } from '../../api/object.ts';
import type { Instance } from '../../api/resource.ts';

/**
 * The `children` of one attempt's context. An object counts as a child only if `owner` is its
 * controller by uid, so an object that merely has the right name or label is never touched.
 */
export function childrenOf(owner: Instance, key: Key, owns: readonly Kind<unknown>[], kube: Kube): Children {
  const { namespace, name: ownerName, uid } = owner.metadata;
  const isOurs = (object: Live<unknown> | undefined): boolean => !!object && controllerOf(object.metadata)?.uid === uid;
  /** Where a child of that name is. Throws for a kind that the reconciler has not declared. */
  const refOf = (kind: Kind<unknown>, name = ''): Ref => {
    if (owns.some((owned) => resourceName(owned) === resourceName(kind))) return { namespace, name };
    throw new ConfigError(
      `Reconciler "${key.reconciler}" does not own ${kind.kind}. Add it to owns, which grants the rights to it and watches it.`,
    );
  };

  // The children that this attempt has applied or fetched, which `prune` keeps.
  const wanted = new Set<string>();
  const idOf = (kind: Kind<unknown>, name: string): string => `${resourceName(kind)}/${name}`;

  const list = async <Body>(kind: Kind<Body>): Promise<Live<Body>[]> => {
    const selector = { ...refOf(kind), labelSelector: `${MANAGED_LABEL}=${key.reconciler}` };
    return (await kube.list(kind, selector)).filter(isOurs);
  };

  const get = async <Body>(kind: Kind<Body>, name: string): Promise<Live<Body> | undefined> => {
    wanted.add(idOf(kind, name));
    const live = await kube.get(kind, refOf(kind, name));
    return isOurs(live) ? live : undefined;
  };

  return {
    get,
    list,

    async apply<Body>(kind: Kind<Body>, { name, labels, annotations, ...body }: Child<Body>): Promise<Live<Body>> {
      const ref = refOf(kind, name);
      wanted.add(idOf(kind, name));
      const live = await kube.get(kind, ref);
      if (live && !isOurs(live)) {
        throw new Error(
          `${titleOf(kind.kind, ref)} exists and does not belong to ${titleOf(owner.kind, owner.metadata)}. ` +
            'Delete it, or choose another name.',
        );
      }
      const ownerReferences = [
        { apiVersion: owner.apiVersion, kind: owner.kind, name: ownerName, uid, controller: true },
      ];
      // The write names the uid that we read, or is create-only. So if somebody else creates the
      // object between our read and our write, the write fails instead of adopting it.
      const metadata = marked({ ...ref, uid: live?.metadata.uid, labels, annotations, ownerReferences }, key);
      return kube.apply(kind, { ...(body as Body), metadata }, { createOnly: !live });
    },

    async prune(): Promise<void> {
      for (const kind of owns) {
        for (const { metadata } of await list(kind)) {
          if (wanted.has(idOf(kind, metadata.name)) || metadata.deletionTimestamp) continue;
          await kube.delete(kind, metadata, { uid: metadata.uid });
        }
      }
    },

    async delete(kind: Kind<unknown>, name: string): Promise<void> {
      const live = await get(kind, name);
      if (live) await kube.delete(kind, live.metadata, { uid: live.metadata.uid });
    },
  };
}

import type { Child, Children } from '../../api/context.ts';
import { ConfigError } from '../../api/errors.ts';
import { type Key, MANAGED_LABEL, marked } from '../../api/key.ts';
import type { Kube } from '../../api/kube.ts';
import { controllerOf, type Kind, type Live, type Ref, resourceName, titleOf } from '../../api/object.ts';
import type { Instance } from '../../api/resource.ts';

export function childrenOf(owner: Instance, key: Key, owns: readonly Kind<unknown>[], kube: Kube): Children {
  const { namespace, name: ownerName, uid } = owner.metadata;
  const isOurs = (object: Live<unknown> | undefined): boolean => !!object && controllerOf(object.metadata)?.uid === uid;
  const place = (kind: Kind<unknown>, name = ''): Ref => {
    if (owns.some((owned) => resourceName(owned) === resourceName(kind))) return { namespace, name };
    throw new ConfigError(
      `Reconciler "${key.reconciler}" does not own ${kind.kind}. Add it to owns, for its rights and its watch.`,
    );
  };

  const wanted = new Set<string>();
  const idOf = (kind: Kind<unknown>, name: string): string => `${resourceName(kind)}/${name}`;

  const list = async <Body>(kind: Kind<Body>): Promise<Live<Body>[]> => {
    const selector = { ...place(kind), labelSelector: `${MANAGED_LABEL}=${key.reconciler}` };
    return (await kube.list(kind, selector)).filter(isOurs);
  };

  const get = async <Body>(kind: Kind<Body>, name: string): Promise<Live<Body> | undefined> => {
    wanted.add(idOf(kind, name));
    const live = await kube.get(kind, place(kind, name));
    return isOurs(live) ? live : undefined;
  };

  return {
    get,
    list,

    async apply<Body>(kind: Kind<Body>, { name, labels, annotations, ...body }: Child<Body>): Promise<Live<Body>> {
      const ref = place(kind, name);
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
      // With the uid or create-only, an object that someone makes between our read and our write is not adopted either.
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

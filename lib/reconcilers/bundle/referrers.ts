// Finds out whether anything refers to a Bundle. A kind that can must be listed here, or its Bundles
// are deleted under it.
import { type Kind, type Kube, type Live, type Ref, type Rule, titleOf } from '../../api/index.ts';
import { Component } from '../component/resource.ts';
import type { DeliverySpec } from '../resource-binding/placement.ts';
import { ResourceBinding } from '../resource-binding/resource.ts';
import { Revision } from '../resource-binding/revisions/resource.ts';
import { Work } from '../work/resource.ts';
import type { BundleStatus } from './resource.ts';

interface BundleUse {
  bundles: readonly string[] | undefined;
  serviceAccountName: string;
}

export interface Referrer {
  title: string;
  usedBy: BundleStatus['usedBy'];
  serviceAccountName: string;
}

function referring<Body>(
  kind: Kind<Body>,
  useOf: (object: Live<Body>) => BundleUse,
): { kind: Kind<unknown>; useOf(object: never): BundleUse } {
  return { kind, useOf };
}

const ownBundles = ({ spec }: { spec: { bundles?: string[] | undefined; serviceAccountName: string } }): BundleUse => ({
  bundles: spec.bundles,
  serviceAccountName: spec.serviceAccountName,
});

const deliveredBundles = ({ spec: { template, overrides = [] } }: { spec: DeliverySpec }): BundleUse => ({
  bundles: [template, ...overrides].flatMap(({ bundles = [] }) => bundles),
  serviceAccountName: template.serviceAccountName,
});

/**
 * A reference moves from an owner to its Revisions and its Works. So the owners are listed first: one
 * that has just let go of a Bundle has by then written every object that still needs it. A rollback
 * copies a reference back, and the Revision that it makes then holds it too.
 */
const REFERRING_KINDS = [
  referring(ResourceBinding, deliveredBundles),
  referring(Revision, deliveredBundles),
  referring(Component, ownBundles),
  referring(Work, ownBundles),
];

export const LIST_REFERRERS: Rule = {
  apiGroups: ['outrigger.dev'],
  resources: REFERRING_KINDS.map(({ kind }) => kind.plural).sort(),
  verbs: ['list'],
};

/**
 * Undefined only with proof that there is none. An object that is being deleted still counts.
 *
 * The object that `usedBy` names is read first. While it still refers to the Bundle, nothing else in
 * the namespace is read.
 */
export async function findReferrer(
  kube: Kube,
  { namespace, name }: Ref,
  usedBy: BundleStatus['usedBy'] | undefined,
): Promise<Referrer | undefined> {
  const search = async (
    kinds: typeof REFERRING_KINDS,
    read: (kind: Kind<unknown>) => AsyncIterable<Live<unknown>> | Promise<Live<unknown>[]>,
  ): Promise<Referrer | undefined> => {
    for (const { kind, useOf } of kinds) {
      if (!(await kube.discover(kind.apiVersion, kind.kind))) continue;
      for await (const object of await read(kind)) {
        const { bundles, serviceAccountName } = useOf(object as never);
        if (!bundles?.includes(name)) continue;
        const { metadata } = object;
        return {
          title: titleOf(kind.kind, metadata),
          usedBy: { kind: kind.kind, name: metadata.name },
          serviceAccountName,
        };
      }
    }
    return undefined;
  };
  const known = await search(
    REFERRING_KINDS.filter(({ kind }) => kind.kind === usedBy?.kind),
    (kind) => kube.list(kind, { namespace, fieldSelector: `metadata.name=${usedBy?.name}` }),
  );
  return known ?? search(REFERRING_KINDS, (kind) => (kube as Required<Kube>).scan(kind, { namespace }));
}

// Installs a reconciler's CRD, but never over one that another tool made. Replacing a CRD's schema
// is destructive, because the API server drops from every object the fields that the new schema
// lacks.

import { findCondition } from '../../api/conditions.ts';
import { ConfigError, isStatus } from '../../api/errors.ts';
import { CustomResourceDefinition } from '../../api/kinds.ts';
import type { Kube } from '../../api/kube.ts';
import { groupOf, type Live, resourceName } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { isOwnCrd } from '../../core/crd-schema.ts';
import { type InstalledResource, installedCrdOf } from '../../core/installed-crds.ts';
import { until } from '../until.ts';

type Crd = Live<NonNullable<typeof CustomResourceDefinition.body>>;

/**
 * Conflicts are expected: concurrent tests install the same CRD, and the API server writes its
 * status meanwhile.
 */
const MAX_CONFLICTS = 20;

/**
 * Throws if a CRD that Outrigger did not make has the resource's name, or serves its kind under
 * another name. It writes nothing.
 */
export async function refuseForeignCrd(kube: Kube, cluster: string, resource: Resource): Promise<void> {
  if (await readOwnCrd(kube, cluster, resource, resourceName(resource))) return;
  const served = await kube.discoverAnyVersion(groupOf(resource), resource.kind).catch((error: unknown) => {
    // Discovery can fail briefly while another test adds a CRD to the group. It is safe to go on,
    // because the API server never lets a second CRD serve the same kind.
    if (!isStatus(error, 404, 503)) throw error;
  });
  if (served) await readOwnCrd(kube, cluster, resource, resourceName(served));
}

/**
 * Installs or updates the CRD, and resolves once its kind is served. The write is conditional on
 * the CRD being as it was read, so a foreign CRD that appears in between is not overwritten.
 */
export async function installCrd(
  kube: Kube,
  cluster: string,
  resource: InstalledResource,
  signal: AbortSignal | undefined,
): Promise<void> {
  const crd = installedCrdOf(resource);
  for (let conflicts = 0; ; conflicts++) {
    const live = await readOwnCrd(kube, cluster, resource, crd.metadata.name);
    const metadata = { ...crd.metadata, uid: live?.metadata.uid, resourceVersion: live?.metadata.resourceVersion };
    try {
      await kube.apply<object>(CustomResourceDefinition, { ...crd, metadata }, { createOnly: !live });
      break;
    } catch (error) {
      if (!isStatus(error, 409) || conflicts === MAX_CONFLICTS) throw error;
    }
  }
  await untilServed(kube, crd.metadata.name, resource, signal);
}

/** Resolves once the CRD of that name is established, and discovery shows its kind. */
export async function untilServed(
  kube: Kube,
  name: string,
  { apiVersion, kind }: { apiVersion: string; kind: string },
  signal?: AbortSignal,
): Promise<void> {
  const served = async (): Promise<unknown> => {
    const conditions = (await kube.get(CustomResourceDefinition, { name }))?.status?.conditions;
    if (findCondition(conditions, 'Established')?.status !== 'True')
      throw new Error(conditions?.find(({ status }) => status === 'False')?.message ?? 'pending');
    return kube.discover(apiVersion, kind);
  };
  await until(`the CRD ${name}`, served, { timeoutMs: 30_000, signal });
}

/** Resolves to undefined if there is no such CRD, and throws if Outrigger did not make it. */
async function readOwnCrd(kube: Kube, cluster: string, resource: Resource, name: string): Promise<Crd | undefined> {
  const live = await kube.get(CustomResourceDefinition, { name });
  if (!live || isOwnCrd(live)) return live;
  throw new ConfigError(
    `Outrigger did not make the CRD ${name} on ${cluster}, and leaves it as it is: its objects would lose their fields. ` +
      `Give your ${resource.kind} an apiVersion in a group of your own. To use that CRD's objects, give its kind to ` +
      'defineController(), owns or watches, without defineResource().',
  );
}

// The CRDs that a deployment installs in each of its clusters.
import type { AnyReconciler } from '../api/controller.ts';
import { crdOf } from '../api/crd.ts';
import type { Draft } from '../api/object.ts';
import { recordsOf } from '../api/reconciler.ts';
import type { Resource } from '../api/resource.ts';
import { RECORD_STATUS } from './crd-schema.ts';
import { ControllerFailure, resourceInstalledFor } from './failure-record.ts';

/** A resource, and whether it is one of a reconciler's `records`. */
export type InstalledResource = Resource & { isRecord?: boolean };

interface CrdSpec {
  names: { categories?: string[] };
  versions: [
    {
      subresources?: object;
      additionalPrinterColumns: { jsonPath: string }[];
      schema: { openAPIV3Schema: { properties: { status?: object } } };
    },
  ];
}

/** The resources whose CRDs these reconcilers need, each once. */
export function resourcesInstalledFor(reconcilers: readonly AnyReconciler[]): InstalledResource[] {
  const resources = [
    ...reconcilers.map(resourceInstalledFor),
    ...reconcilers.flatMap(recordsOf).map((record) => ({ ...record, isRecord: true })),
  ];
  return [...Map.groupBy(resources, ({ apiVersion, kind }) => `${apiVersion} ${kind}`).values()].flatMap((same) =>
    same.slice(0, 1),
  );
}

/**
 * The CRD to install for a resource. That of ControllerFailure has no status subresource, so that
 * one write creates a whole record. Other records have no status at all, since nothing would ever
 * mark them ready, and they are left out of `kubectl get outrigger`.
 */
export function installedCrdOf(resource: InstalledResource): Draft {
  const crd = crdOf(resource);
  const { names, versions } = crd.spec as CrdSpec;
  const [version] = versions;
  const isFailure = resource.apiVersion === ControllerFailure.apiVersion && resource.kind === ControllerFailure.kind;
  if (isFailure || resource.isRecord) delete version.subresources;
  if (resource.isRecord) {
    delete names.categories;
    version.schema.openAPIV3Schema.properties.status = RECORD_STATUS;
    version.additionalPrinterColumns = version.additionalPrinterColumns.filter(
      ({ jsonPath }) => !jsonPath.startsWith('.status'),
    );
  }
  return crd;
}

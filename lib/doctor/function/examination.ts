// What one function finds in one cluster, with its own credentials. These are only facts, which the
// command judges in ../cluster-checks.ts.

import type { AnyReconciler } from '../../api/controller.ts';
import { crdOf } from '../../api/crd.ts';
import { messageOf } from '../../api/errors.ts';
import { type Kind, resourceName } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { type FieldSchema, missingFields, schemaOf } from '../../core/crd-schema.ts';
import { resourceInstalledFor } from '../../core/failure-record.ts';
import type { ReconcilerOutline } from '../../core/outline.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { Environment } from '../../runtime/environment.ts';
import { readHeartbeat } from '../../runtime/heartbeat.ts';
import { findMissingRights, requiredRights } from './rights.ts';

export interface Examination {
  /** Such as `patch works.outrigger.dev/status`. */
  missingRights: string[];
  /** The CRD of the reconciler's own resource. Only a reconciler's function reports this. */
  crd?: { served: boolean; missingFields: string[] };
  /**
   * Only the first reconciler's function reports this, since it receives the heartbeats. It is null
   * if none has been recorded.
   */
  heartbeat?: { ageMs: number; version: string; unwatched: string[] } | { error: string } | null;
}

interface Schema extends FieldSchema {
  'x-kubernetes-group-version-kind'?: { kind: string }[];
}

export async function examineCluster(
  environment: Environment,
  cluster: Cluster,
  reconciler: AnyReconciler | undefined,
  signal: AbortSignal,
): Promise<Examination> {
  const { settings } = environment;
  const found = { missingRights: await findMissingRights(cluster, requiredRights(settings, reconciler), signal) };
  if (!reconciler) return found;
  const crd = await examineCrd(cluster, resourceInstalledFor(reconciler), signal);
  if (reconciler.name !== settings.reconcilers[0]?.name) return { ...found, crd };
  const heartbeat = await examineHeartbeat(environment, cluster, signal).catch((error: unknown) => ({
    error: messageOf(error),
  }));
  return { ...found, crd, heartbeat };
}

/**
 * A CRD that is older than its function silently drops the newer fields. The function may not read
 * the CRD, so this compares the OpenAPI schema that the cluster publishes to everyone.
 */
async function examineCrd(cluster: Cluster, resource: Resource, signal: AbortSignal): Promise<Examination['crd']> {
  const { apiVersion, kind } = resource;
  if (!(await cluster.client({ signal }).discover(apiVersion, kind))) return { served: false, missingFields: [] };
  const document = await cluster.connection
    .json<{ components: { schemas: Record<string, Schema> } }>({ path: `/openapi/v3/apis/${apiVersion}`, signal })
    // The schema is published a moment after the CRD is served, so it may not be there yet.
    .catch(() => undefined);
  const published = Object.values(document?.components.schemas ?? {}).find((schema) =>
    schema['x-kubernetes-group-version-kind']?.some((each) => each.kind === kind),
  );
  return { served: true, missingFields: published ? missingFields(schemaOf(crdOf(resource)), published) : [] };
}

async function examineHeartbeat(
  { settings, now }: Environment,
  cluster: Cluster,
  signal: AbortSignal,
): Promise<Examination['heartbeat']> {
  const heartbeat = await readHeartbeat(cluster, signal);
  if (!heartbeat) return null;
  const unwatched = new Set<string>();
  for (const kind of settings.reconcilers.flatMap(kindsOf)) {
    const name = resourceName(kind);
    if (heartbeat.watching.includes(name) || unwatched.has(name)) continue;
    // A forwarder is right not to watch a kind that its cluster does not have.
    if (await cluster.client({ signal }).discover(kind.apiVersion, kind.kind)) unwatched.add(name);
  }
  return { ageMs: now() - heartbeat.at, version: heartbeat.version, unwatched: [...unwatched] };
}

function kindsOf({ resource, children, watches }: ReconcilerOutline): Kind[] {
  return [resource, ...children, ...watches.map(({ kind }) => kind)];
}

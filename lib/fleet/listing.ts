// Lists bindings, Components and Works without their manifests. The API server cannot send an object's
// status without its spec, but it can send the table that `kubectl get` shows. A row says all there is
// to say about an object that has settled, and only the others are downloaded.
import pMap from 'p-map';
import type { Kind, Live, LiveMetadata } from '../api/object.ts';
import { PAUSED_ANNOTATION } from '../core/status.ts';
import type { ApiRequest, Connection } from '../kube/client/connection.ts';
import { listPages, type Page } from '../kube/client/pages.ts';
import { collectionPath } from '../kube/client/paths.ts';

const AS_TABLE = { accept: 'application/json;as=Table;g=meta.k8s.io;v=v1' };
/** The API server reads each object in full to make its row, and must finish a page within our time-out. */
const PAGE_SIZE = 25;

interface ObjectTable extends Pick<Page<never>, 'metadata'> {
  columnDefinitions: { name: string }[];
  rows: { cells: unknown[]; object: { metadata: LiveMetadata } }[] | null;
}

interface ObjectRow {
  metadata: LiveMetadata;
  /** By the name of their column. */
  cells: Record<string, unknown>;
}

/** The spec of each result has only its `cluster`. A settled object's status has only its `Ready` condition. */
export async function listWithoutManifests(
  connection: Connection,
  kind: Kind<unknown>,
  namespace: string | undefined,
): Promise<Live<unknown>[]> {
  const fetchRows = async (request: ApiRequest): Promise<Page<ObjectRow>> => {
    const query = { ...request.query, limit: String(PAGE_SIZE) };
    const table = await connection.json<ObjectTable>({ ...request, query, headers: AS_TABLE });
    const items = (table.rows ?? []).map(({ cells, object }) => ({
      metadata: object.metadata,
      cells: Object.fromEntries(table.columnDefinitions.map(({ name }, index) => [name, cells[index]])),
    }));
    return { metadata: table.metadata, items };
  };
  // This is a list and not a get, so that the right to list is all that a user needs.
  const download = async ({ namespace, name }: LiveMetadata): Promise<Live<unknown>[]> => {
    const request = { path: collectionPath(kind, namespace), query: { fieldSelector: `metadata.name=${name}` } };
    const { items } = await connection.json<Page<Live<{ spec: { cluster?: string } }>>>(request);
    return items.map((object) => ({ ...object, spec: { cluster: object.spec.cluster } }));
  };
  const rows = (await Array.fromAsync(listPages(fetchRows, kind, { namespace }))).flatMap(({ items }) => items);
  const read = (row: ObjectRow): Promise<Live<unknown>[]> | Live<unknown>[] =>
    isSettled(row) ? [objectOf(kind, row)] : download(row.metadata);
  return (await pMap(rows, read, { concurrency: 4 })).flat();
}

/**
 * Whether it is ready at its present spec, with nothing to report. A Work's `Drifted` is a condition, a
 * binding's a count, and a Component has none. A CRD of an earlier release lacks `Observed`.
 */
function isSettled({ metadata, cells }: ObjectRow): boolean {
  const { Ready, Observed, Drifted = 0, Diffed = 0, Failed = 0, Clusters, Done } = cells;
  const isActive = !metadata.deletionTimestamp && metadata.annotations?.[PAUSED_ANNOTATION] === undefined;
  const isClean = (Drifted === 0 || Drifted === 'False') && Diffed === 0 && Failed === 0 && Clusters === Done;
  return isActive && isClean && Ready === 'True' && Observed === metadata.generation;
}

function objectOf({ apiVersion, kind }: Kind<unknown>, { metadata, cells }: ObjectRow): Live {
  const { generation: observedGeneration } = metadata;
  const ready = {
    type: 'Ready',
    status: 'True',
    reason: cells.Reason,
    message: cells.Message ?? '',
    observedGeneration,
  };
  const spec = { cluster: cells.Cluster ?? undefined };
  return { apiVersion, kind, metadata, spec, status: { observedGeneration, conditions: [ready] } };
}

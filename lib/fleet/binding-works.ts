// Reads the Works of bindings. A fleet has one for each cluster, each with a long status and perhaps a
// copy of an inline template. So they are listed as the table that `kubectl get` shows, and only those
// with something to report are downloaded.
import pMap from 'p-map';
import type { Condition } from '../api/conditions.ts';
import type { LiveMetadata } from '../api/object.ts';
import type { ApiRequest } from '../kube/client/connection.ts';
import { listPages, type Page } from '../kube/client/pages.ts';
import { collectionPath } from '../kube/client/paths.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { LiveWork } from '../reconcilers/owned-work/status.ts';
import { specIdOf } from '../reconcilers/resource-binding/history.ts';
import { BINDING_LABEL } from '../reconcilers/resource-binding/works.ts';
import { Work } from '../reconcilers/work/resource.ts';

const AS_TABLE = { accept: 'application/json;as=Table;g=meta.k8s.io;v=v1' };

interface WorkTable extends Pick<Page<never>, 'metadata'> {
  columnDefinitions: { name: string }[];
  rows: { cells: unknown[]; object: { metadata: LiveMetadata } }[] | null;
}

interface WorkRow {
  metadata: LiveMetadata;
  cells: Record<string, unknown>;
}

/** `seenReady` has every `lastReady` in the bindings' status. The results have no manifests. */
export async function listBindingWorks(
  { connection }: Cluster,
  namespace: string | undefined,
  seenReady: ReadonlySet<string>,
): Promise<LiveWork[]> {
  const fetchRows = async (request: ApiRequest): Promise<Page<WorkRow>> => {
    const { metadata, columnDefinitions, rows } = await connection.json<WorkTable>({ ...request, headers: AS_TABLE });
    const items = (rows ?? []).map(({ cells, object }) => ({
      metadata: object.metadata,
      cells: Object.fromEntries(columnDefinitions.map(({ name }, index) => [name, cells[index]])),
    }));
    return { metadata, items };
  };
  // This is a list and not a get, so that the right to list is all that a user needs.
  const download = async ({ namespace, name }: LiveMetadata): Promise<LiveWork[]> => {
    const query = { fieldSelector: `metadata.name=${name}` };
    const { items } = await connection.json<Page<LiveWork>>({ path: collectionPath(Work, namespace), query });
    return items.map(withoutManifests);
  };
  const pages = await Array.fromAsync(listPages(fetchRows, Work, { namespace, labelSelector: BINDING_LABEL }));
  const rows = pages.flatMap(({ items }) => items);
  const read = (row: WorkRow): LiveWork[] | Promise<LiveWork[]> => {
    const work = settledWorkOf(row);
    // The table does not say of which generation the Work is ready, but its binding's status does.
    return work && seenReady.has(specIdOf(work)) ? [work] : download(row.metadata);
  };
  return (await pMap(rows, read, { concurrency: 4 })).flat();
}

export function withoutManifests<Listed extends { spec: object }>(object: Listed): Listed {
  return { ...object, spec: { ...object.spec, manifests: [], template: undefined } };
}

/** All that the read model needs of a Work that is ready and has no drift. */
function settledWorkOf({ metadata, cells }: WorkRow): LiveWork | undefined {
  if (cells.Ready !== 'True' || cells.Drifted !== 'False' || metadata.deletionTimestamp) return undefined;
  const { generation: observedGeneration } = metadata;
  const ready = {
    type: 'Ready',
    status: 'True',
    reason: cells.Reason,
    message: cells.Message ?? '',
    observedGeneration,
  };
  const status = { observedGeneration, conditions: [ready as Condition] };
  return {
    apiVersion: Work.apiVersion,
    kind: Work.kind,
    metadata,
    spec: { cluster: cells.Cluster },
    status,
  } as LiveWork;
}

import type { Selector } from '../../api/kube.ts';
import type { Kind, LiveMetadata } from '../../api/object.ts';
import type { ApiRequest, Connection } from './connection.ts';
import { collectionPath } from './paths.ts';

export interface Page<Item> {
  metadata: { resourceVersion: string; continue?: string };
  items: Item[];
}

const PAGE_SIZE = 500;
/** The headers that ask for a list of metadata. */
export const METADATA_LIST = { accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1' };

/**
 * Lists a kind page by page, all from one snapshot. It throws a 410 if the server compacts that
 * snapshot away before the last page.
 */
export async function* listPages<Item>(
  fetchPage: (request: ApiRequest) => Promise<Page<Item>>,
  kind: Kind<unknown>,
  { namespace, labelSelector, fieldSelector, allowStale }: Selector,
): AsyncGenerator<Page<Item>> {
  let token: string | undefined;
  do {
    const resourceVersion = allowStale && !token ? '0' : undefined;
    const page = await fetchPage({
      path: collectionPath(kind, namespace),
      query: { limit: String(PAGE_SIZE), continue: token, labelSelector, fieldSelector, resourceVersion },
      compress: true,
    });
    // An empty PartialObjectMetadataList has `items: null`.
    yield { ...page, items: page.items ?? [] };
    token = page.metadata.continue;
  } while (token);
}

/** Lists only metadata, so that no spec and no Secret's data leaves the server. */
export function listMetadataPages(
  connection: Connection,
  kind: Kind<unknown>,
  selector: Selector,
  signal: AbortSignal,
): AsyncGenerator<Page<{ metadata: LiveMetadata }>> {
  return listPages((request) => connection.json({ ...request, headers: METADATA_LIST, signal }), kind, selector);
}

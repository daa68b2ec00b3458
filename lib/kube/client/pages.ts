import type { Selector } from '../../api/kube.ts';
import type { Kind, LiveMetadata } from '../../api/object.ts';
import type { Connection, Request } from './connection.ts';
import { collectionPath } from './paths.ts';

export interface Page<Item> {
  metadata: { resourceVersion: string; continue?: string };
  items: Item[];
}

const PAGE_SIZE = 500;

/** One consistent list, a page at a time. If the server has compacted the list away meanwhile, it throws a 410. */
export async function* listPages<Item>(
  fetchPage: (request: Request) => Promise<Page<Item>>,
  kind: Kind<unknown>,
  { namespace, labelSelector }: Selector,
): AsyncGenerator<Page<Item>> {
  let token: string | undefined;
  do {
    const page = await fetchPage({
      path: collectionPath(kind, namespace),
      query: { limit: String(PAGE_SIZE), continue: token, labelSelector },
    });
    // An empty list of metadata has `items: null`.
    yield { ...page, items: page.items ?? [] };
    token = page.metadata.continue;
  } while (token);
}

/** Lists metadata alone, so that no spec and no data leaves the server. */
export function listMetadataPages(
  connection: Connection,
  kind: Kind<unknown>,
  selector: Selector,
  signal: AbortSignal,
): AsyncGenerator<Page<{ metadata: LiveMetadata }>> {
  const headers = { accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1' };
  return listPages((request) => connection.json({ ...request, headers, signal }), kind, selector);
}

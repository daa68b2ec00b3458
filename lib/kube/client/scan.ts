// Lists a kind whose objects may be large, without ever holding many of them. The API server limits
// a page by count only, and 500 objects of a megabyte each would not fit in a function's memory.
import { isStatus } from '../../api/errors.ts';
import type { Selector } from '../../api/kube.ts';
import type { Kind } from '../../api/object.ts';
import { toJson } from '../../api/values/json.ts';
import type { ApiRequest } from './connection.ts';
import type { Page } from './pages.ts';
import { collectionPath } from './paths.ts';

const MAX_PAGE_BYTES = 4_000_000;
const MAX_PAGE_SIZE = 500;

/**
 * Yields the objects one by one, all from one snapshot. Pages are sized by `expectedBytes` at first,
 * and then by the objects seen. One that turns out too large is abandoned, and asked for again with
 * fewer objects.
 */
export async function* scanItems<Item>(
  fetchPage: (request: ApiRequest) => Promise<Page<Item>>,
  kind: Kind<unknown>,
  { namespace, labelSelector }: Selector,
  expectedBytes = 100_000,
  atMost = Infinity,
): AsyncGenerator<Item> {
  const fitting = (bytes: number): number => Math.min(Math.floor(MAX_PAGE_BYTES / 2 / bytes) || 1, MAX_PAGE_SIZE);
  let limit = fitting(expectedBytes);
  let token: string | undefined;
  for (let left = atMost; left > 0; ) {
    limit = Math.min(limit, left);
    const page = await fetchPage({
      path: collectionPath(kind, namespace),
      query: { limit: String(limit), continue: token, labelSelector },
      maxBytes: limit > 1 ? MAX_PAGE_BYTES : undefined,
    }).catch((error: unknown) => {
      if (!isStatus(error, 413) || limit === 1) throw error;
    });
    if (!page) {
      limit = Math.ceil(limit / 10);
      continue;
    }
    const items = page.items ?? [];
    token = page.metadata.continue;
    if (token && items.length > 0) limit = Math.min(fitting(toJson(items.at(-1)).length), 4 * limit);
    left -= items.length;
    yield* items;
    if (!token) return;
  }
}

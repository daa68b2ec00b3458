// Lists by a field of the spec, so that a reconcile does not download its object's neighbours.
import { isStatus, type Selector } from '../api/index.ts';

/**
 * Calls `list` for the objects whose `field` has one of `values`. An absent field counts as empty.
 *
 * The caller must still filter the result. Before Kubernetes 1.31, or with a CRD that does not declare
 * the field in `selectableFields`, the API server cannot select by it, and `selector` alone is used.
 */
export async function listByField<Item>(
  list: (selector: Selector) => Promise<Item[]>,
  selector: Selector,
  field: string,
  values: readonly string[],
): Promise<Item[]> {
  try {
    const lists: Item[][] = [];
    for (const value of values) {
      lists.push(await list({ ...selector, fieldSelector: `${field}=${value.replace(/[\\,=]/g, '\\$&')}` }));
    }
    return lists.flat();
  } catch (error) {
    if (isStatus(error, 400)) return list(selector);
    throw error;
  }
}

/** As `listByField`, for the Works whose target is `cluster`. One that names none targets the cluster that holds it. */
export function listByCluster<Item>(
  list: (selector: Selector) => Promise<Item[]>,
  selector: Selector,
  cluster: string,
  ownCluster: string,
): Promise<Item[]> {
  return listByField(list, selector, 'spec.cluster', cluster === ownCluster ? [cluster, ''] : [cluster]);
}

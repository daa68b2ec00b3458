// Lists the pods of workloads that are not ready. It makes only a few requests, however many such
// workloads there are.
import type { Target } from '../api/context.ts';
import { ApiError, isStatus } from '../api/errors.ts';
import { Pod } from '../api/kinds.ts';
import type { Selector } from '../api/kube.ts';
import type { Live } from '../api/object.ts';
import { fieldsOf, itemsOf, textOf } from './rule.ts';

/**
 * A namespace may hold thousands of pods, so the first few workloads each get a list by their own
 * selector.
 */
const NARROW_LISTS = 2;
/**
 * Further workloads share one list of their whole namespace. After this many lists in all, a
 * workload gets no pods.
 */
const ALL_LISTS = 5;

/**
 * Returns a function that lists a workload's pods. Its result may include other pods too, and is
 * empty if the pods cannot be listed.
 */
export function createPodLister(target: Target): (workload: Live) => Promise<Live<unknown>[]> {
  const lists = new Map<string, Promise<Live<unknown>[]>>();
  return async (workload) => {
    const { namespace } = workload.metadata;
    if (!namespace) return [];
    const narrow = { namespace, labelSelector: labelSelectorOf(fieldsOf(workload.spec).selector) };
    const known = lists.get(keyOf({ namespace })) ?? lists.get(keyOf(narrow));
    if (known || lists.size >= ALL_LISTS) return known ?? [];
    const selector = lists.size < NARROW_LISTS ? narrow : { namespace };
    const pods = listPods(target, selector);
    lists.set(keyOf(selector), pods);
    return pods;
  };
}

function keyOf({ namespace, labelSelector = '' }: Selector): string {
  return `${namespace}/${labelSelector}`;
}

/**
 * Lists as the reconciler, and if that is forbidden, as the Work's service account. The roles of an
 * earlier release do not let the reconciler list pods.
 */
async function listPods({ asController, asAccount }: Target, selector: Selector): Promise<Live<unknown>[]> {
  for (const kube of [asController, asAccount]) {
    try {
      return await kube.list(Pod, selector);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (!isStatus(error, 403)) break;
    }
  }
  return [];
}

/**
 * A workload's selector as text. `NotIn` and `DoesNotExist` are left out, which only widens the
 * list: the caller checks each pod's owner anyway.
 */
function labelSelectorOf(selector: unknown): string | undefined {
  const { matchLabels, matchExpressions } = fieldsOf(selector);
  const terms = [
    ...Object.entries(fieldsOf(matchLabels)).map(([key, value]) => `${key}=${textOf(value)}`),
    ...itemsOf(matchExpressions).flatMap(({ key, operator, values }) => {
      if (operator === 'In' && Array.isArray(values)) return `${textOf(key)} in (${values.join(',')})`;
      return operator === 'Exists' ? textOf(key) : [];
    }),
  ];
  return terms.join(',') || undefined;
}

// Fetches the pods of workloads that are not ready, with a handful of requests however many such workloads there are.
import type { Target } from '../api/context.ts';
import { ApiError, isStatus } from '../api/errors.ts';
import { Pod } from '../api/kinds.ts';
import type { Selector } from '../api/kube.ts';
import type { Live } from '../api/object.ts';
import { fieldsOf, itemsOf, textOf } from './rule.ts';

/** A namespace may hold thousands of pods, so the first few workloads are each asked for by their own selector. */
const NARROW_LISTS = 2;
/** Further workloads share one list of their namespace. Beyond this many lists in all, they go without. */
const ALL_LISTS = 5;

/** The result has every pod of the workload, and may have others. It is empty if the pods cannot be listed. */
export function podLister(target: Target): (workload: Live) => Promise<Live<unknown>[]> {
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

/** A cluster whose roles are those of an earlier release does not let the reconciler list pods. The account may. */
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

/** Terms that exclude pods are left out. They would only narrow the list, and ownership is checked afterwards. */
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

// The rights that a function's code needs in a cluster, held against what the API server says that it has.

import type { Reconciler } from '../../api/reconciler.ts';
import { rulesOf, sweepRulesOf } from '../../core/rbac.ts';
import type { Settings } from '../../core/settings.ts';
import type { Cluster } from '../../kube/cluster.ts';

/** As an access review takes it. */
export interface Right {
  verb: string;
  group: string;
  resource: string;
  subresource: string | undefined;
  name: string | undefined;
}

const REVIEWS_AT_ONCE = 8;

/** Of a reconciler's function, or without one of the sweep. */
export function rightsOf({ reconcilers, impersonation }: Settings, reconciler: Reconciler | undefined): Right[] {
  const rules = reconciler ? rulesOf(reconciler) : sweepRulesOf(reconcilers);
  const rights: Right[] = [];
  for (const { apiGroups, resources, verbs, resourceNames } of rules) {
    for (const [resource = '', subresource] of resources.map((each) => each.split('/'))) {
      for (const verb of verbs) {
        const accounts = verb === 'impersonate' && resource === 'serviceaccounts';
        for (const name of resourceNames ?? (accounts ? impersonation.serviceAccounts : undefined) ?? [undefined])
          rights.push(...apiGroups.map((group) => ({ verb, group, resource, subresource, name })));
      }
    }
  }
  return rights;
}

/** Each as text, such as `patch works.outrigger.dev/status`. Any identity may ask about itself. */
export async function missingRights(
  cluster: Cluster,
  rights: readonly Right[],
  signal: AbortSignal,
): Promise<string[]> {
  const missing = new Set<string>();
  const waiting = rights.values();
  const worker = async (): Promise<void> => {
    for (const right of waiting) {
      const { status } = await cluster.connection.json<{ status: { allowed: boolean } }>({
        method: 'POST',
        path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
        body: {
          apiVersion: 'authorization.k8s.io/v1',
          kind: 'SelfSubjectAccessReview',
          spec: { resourceAttributes: right },
        },
        signal,
      });
      if (!status.allowed) missing.add(textOf(right));
    }
  };
  await Promise.all(Array.from({ length: REVIEWS_AT_ONCE }, worker));
  return [...missing].sort();
}

function textOf({ verb, group, resource, subresource, name }: Right): string {
  return `${verb} ${resource}${group && `.${group}`}${subresource ? `/${subresource}` : ''}${name ? ` "${name}"` : ''}`;
}

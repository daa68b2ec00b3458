// The rights that a function's code needs in a cluster, compared with what the API server grants it.

import pMap from 'p-map';
import type { AnyReconciler } from '../../api/controller.ts';
import { rulesOf, sweepRulesOf } from '../../core/rbac.ts';
import type { Settings } from '../../core/settings.ts';
import type { Cluster } from '../../kube/cluster.ts';

/** One right, in the form that an access review takes. */
export interface ResourceAttributes {
  verb: string;
  group: string;
  resource: string;
  subresource: string | undefined;
  name: string | undefined;
}

const REVIEWS_AT_ONCE = 8;

/** The rights that a reconciler's function needs or, with no reconciler, those that the sweep needs. */
export function requiredRights(
  { reconcilers, impersonation }: Settings,
  reconciler: AnyReconciler | undefined,
): ResourceAttributes[] {
  const rules = reconciler ? rulesOf(reconciler) : sweepRulesOf(reconcilers);
  const rights: ResourceAttributes[] = [];
  for (const { apiGroups, resources, verbs, resourceNames } of rules) {
    for (const [resource = '', subresource] of resources.map((each) => each.split('/'))) {
      for (const verb of verbs) {
        // If the settings limit which accounts may be impersonated, the role may be limited to them
        // too.
        const isImpersonation = verb === 'impersonate' && resource === 'serviceaccounts';
        const names = resourceNames ?? (isImpersonation ? impersonation.serviceAccounts : undefined) ?? [undefined];
        for (const name of names)
          rights.push(...apiGroups.map((group) => ({ verb, group, resource, subresource, name })));
      }
    }
  }
  return rights;
}

/**
 * The rights that the function lacks, as text such as `patch works.outrigger.dev/status`. This
 * needs no rights itself, since any identity may ask the API server about its own.
 */
export async function findMissingRights(
  cluster: Cluster,
  rights: readonly ResourceAttributes[],
  signal: AbortSignal,
): Promise<string[]> {
  const missing = new Set<string>();
  const review = async (right: ResourceAttributes): Promise<void> => {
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
    if (!status.allowed) missing.add(describeRight(right));
  };
  await pMap(rights, review, { concurrency: REVIEWS_AT_ONCE });
  return [...missing].sort();
}

function describeRight({ verb, group, resource, subresource, name }: ResourceAttributes): string {
  return `${verb} ${resource}${group && `.${group}`}${subresource ? `/${subresource}` : ''}${name ? ` "${name}"` : ''}`;
}

// The Kubernetes objects that one cluster needs for a deployment, in an order in which they can be
// applied. `outrigger manifests` prints them.
//
// Every cluster gets the CRDs and the RBAC of `roles.ts`. Depending on its event mode, it also gets
// the forwarder's pod (`forwarder.ts`, with its code from `forwarder-bundle.ts` and its role from
// `aws-identity.ts`) or an admission webhook (`admission.ts`). `objects.ts` has the helpers that they share.

import { Namespace } from '../../api/kinds.ts';
import type { Draft } from '../../api/object.ts';
import { installedCrdOf, resourcesInstalledFor } from '../../core/installed-crds.ts';
import { SYSTEM_NAMESPACE } from '../../core/settings.ts';
import { writeDocument } from '../../kube/yaml/write.ts';
import type { DeployedCluster, Deployment } from '../deployment.ts';
import { INSTALLED_FOR } from '../names.ts';
import { type AdmissionTarget, probeLease, webhookConfiguration } from './admission.ts';
import { type ForwarderChoice, forwarderObjects, forwarderSecret } from './forwarder.ts';
import { asComponent, manifest, neverPruned } from './objects.ts';
import { deployerRoles, functionRoles, tenantRoles } from './roles.ts';

/** All of a cluster's objects except the one with its token, so the result is safe to keep in Git. */
export async function manifestsOf(
  deployment: Deployment,
  cluster: DeployedCluster,
  forwarder: ForwarderChoice = {},
): Promise<Draft[]> {
  const { settings } = deployment;
  const reconcilers = deployment.modules.map(({ reconciler }) => reconciler);
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  const annotations = { [INSTALLED_FOR]: `${deployment.name}/${cluster.name}` };
  const objects = [
    ...asComponent('namespace', [manifest(Namespace, { name: SYSTEM_NAMESPACE, labels, annotations })]),
    ...asComponent(
      'crds',
      resourcesInstalledFor(reconcilers).map((resource) => neverPruned(installedCrdOf(resource))),
    ),
    ...asComponent('functions', functionRoles(reconcilers, settings, cluster.eks !== undefined)),
    ...asComponent('deployers', deployerRoles(cluster.deployers)),
    ...asComponent('tenants', tenantRoles(reconcilers)),
  ];
  if (cluster.events === 'none') return objects;
  if (cluster.events === 'admission') return [...objects, ...asComponent('admission', [probeLease(settings)])];
  return [...objects, ...asComponent('forwarder', await forwarderObjects(deployment, cluster, forwarder))];
}

/** The one object that holds the cluster's token. */
export function credentialOf(
  { settings }: Deployment,
  mode: 'webhook' | 'admission',
  target: AdmissionTarget,
): Draft[] {
  return mode === 'webhook'
    ? asComponent('forwarder', [forwarderSecret(target.token)])
    : asComponent('admission', [webhookConfiguration('outrigger', settings, target)]);
}

export function yamlOf(objects: readonly Draft[]): string {
  return objects.map((object) => `---\n${writeDocument(object)}`).join('');
}

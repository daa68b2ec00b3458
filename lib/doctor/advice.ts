// What doctor advises for a fault in a cluster. No advice replaces a CRD that is not known to be
// ours.
import { eksOf, type Settings, SYSTEM_NAMESPACE } from '../core/settings.ts';
import type { ClusterFailure } from './function/questions.ts';

export type ClusterSettings = Settings['clusters'][number] & {
  /** CRDs in this cluster that have the name of a reconciler's resource, but that somebody else made. */
  foreignCrds?: readonly string[];
};

const COMPONENT = 'app.kubernetes.io/component';

/**
 * Advice for a fault in the roles, the forwarder or the admission webhook. It forces the apply,
 * which would otherwise conflict with edits made by hand. It leaves out the CRDs: after a rollback
 * those in the cluster are the newer ones, and applying older ones would drop fields from their
 * objects.
 */
export function reinstallFix(cluster: ClusterSettings): string {
  return applyManifests(cluster, `--force-conflicts -l '${COMPONENT}!=crds'`);
}

/** Advice for CRDs that are out of date. It may force the apply, since they were seen to be ours. */
export function updateCrdsFix(cluster: ClusterSettings): string {
  return applyManifests(cluster, `--force-conflicts -l ${COMPONENT}=crds`);
}

/**
 * Advice for CRDs that seem to be missing. The functions may not read CRDs, so somebody else's CRD
 * of the same name, at another version, could be there unseen. The advice is to look for that
 * first.
 */
export function installCrdsFix(cluster: ClusterSettings, names: readonly string[]): string {
  const advice = applyManifests(cluster, `-l ${COMPONENT}=crds`);
  if (isEmbedded(cluster) || cluster.foreignCrds?.length) return advice;
  return (
    `First see that the name is not somebody else's: kubectl get crd ${names.join(' ')} --ignore-not-found --show-labels\n` +
    'If one is listed without app.kubernetes.io/part-of=outrigger, leave it, and move your kind to a group of your own.\n' +
    `Otherwise, install it. ${advice}`
  );
}

export const FOREIGN_CRD_FIX: string =
  'Leave that CRD as it is: with ours in its place, its objects would lose their fields. ' +
  'Move your kind to an API group of your own, or take its reconciler out of the config.';

/** Advice for a cluster that a function cannot reach, or that refuses it. */
export function accessFix(
  cluster: ClusterSettings,
  failure: Pick<ClusterFailure, 'cause' | 'aws'> | undefined,
): string {
  const { access } = cluster;
  const { cause, aws } = failure ?? {};
  const eks = eksOf(access);
  if (aws && !aws.answered) {
    const route =
      aws.service === 'sts'
        ? "STS: a NAT gateway, or an interface endpoint for sts in the stage's region"
        : `EKS in ${eks?.region}: a NAT gateway or, within the stage's region, an interface endpoint for eks`;
    return `Give the functions' subnets a route to ${route}. An endpoint's security group must admit them on port 443.`;
  }
  if (aws?.service === 'sts')
    return "Deploy the cluster's member stack in its own account. It makes the role by which the functions describe the cluster.";
  if (cause === 'other') {
    const general =
      'Check that its API server is up, and that the functions have a route to it: their VPC, its firewall.';
    if (!eks) return general;
    return (
      `${general}\nA private endpoint's security group must admit the functions on port 443. In the cluster's account, find that group with\n` +
      `aws eks describe-cluster --region ${eks.region} --name ${eks.name} --query cluster.resourcesVpcConfig\n` +
      `and, with the group in the stage's vpc, run\n` +
      `aws ec2 authorize-security-group-ingress --region ${eks.region} --protocol tcp --port 443 --group-id CLUSTER_GROUP --source-group FUNCTIONS_GROUP\n` +
      "From another region or an unpeered VPC, give --cidr with the functions' subnets in place of --source-group."
    );
  }
  if (eks) {
    return cause === 'unauthorized'
      ? "Deploy the cluster's member stack, which makes the functions' access entries. A recreated role needs a new one."
      : `Check that the EKS cluster ${eks.name} exists in ${eks.region}, and deploy again.`;
  }
  if (access && 'secret' in access) return `Put a working kubeconfig in the secret ${access.secret.id}.`;
  return `Correct the functions' kubeconfig for ${cluster.name}.`;
}

/** Advice for a cluster whose changes or heartbeats do not arrive. */
export function eventsFix(cluster: ClusterSettings): string {
  const { name, events } = cluster;
  if (isEmbedded(cluster))
    return `Read ${events === 'admission' ? 'webhook' : `${name}-forwarder`}.log among the stack's logs.`;
  if (events === 'admission')
    return `Check that its API server reaches the webhook, and read that function's log. ${reinstallFix(cluster)}`;
  const logs = `kubectl -n ${SYSTEM_NAMESPACE} logs deployment/outrigger-forwarder`;
  return `See why on ${name}: ${logs}\nIf it is missing, or lacks a right or its token, install it again. ${reinstallFix(cluster)}`;
}

function applyManifests(cluster: ClusterSettings, flags: string): string {
  const { name, foreignCrds = [] } = cluster;
  // Even the roles alone would let a function write to the objects of somebody else's CRD.
  if (foreignCrds.length > 0)
    return `Install nothing on ${name} while a reconciler names ${foreignCrds.join(', ')}. Correct that, and run this again.`;
  if (isEmbedded(cluster))
    return 'Save the config or one of your reconcilers, and `outrigger dev` installs its CRDs and roles again.';
  return (
    `In the project, with kubectl pointing at ${name}, and adding any --stage, --image or other option that you installed with:\n` +
    `outrigger manifests --cluster ${name} | kubectl apply --server-side ${flags} -f -`
  );
}

/**
 * Only the embedded stack gives its functions a kubeconfig file. It installs its own accounts and
 * runs no forwarder pod, so the usual advice does not apply to it.
 */
function isEmbedded({ access }: ClusterSettings): boolean {
  return access !== undefined && 'kubeconfig' in access;
}

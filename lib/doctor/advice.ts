// What doctor advises for a fault in a cluster. No advice replaces a CRD that is not known to be ours.
import { type Settings, SYSTEM_NAMESPACE } from '../core/settings.ts';

export type ClusterSettings = Settings['clusters'][number] & {
  /** The CRDs that a reconciler's resource names, and that somebody else made. */
  foreignCrds?: readonly string[];
};

const COMPONENT = 'app.kubernetes.io/component';

/**
 * For roles, the forwarder and the webhook. What somebody has edited by hand conflicts unless it is forced. The CRDs are
 * left out, since after a rollback the cluster's are newer, and older ones would drop fields from its objects.
 */
export function reinstall(cluster: ClusterSettings): string {
  return applyManifests(cluster, `--force-conflicts -l '${COMPONENT}!=crds'`);
}

/** For CRDs that are served, and so were seen to be ours. */
export function updateCrds(cluster: ClusterSettings): string {
  return applyManifests(cluster, `--force-conflicts -l ${COMPONENT}=crds`);
}

/** The functions have no rights on CRDs, so one of the same name at another version may be there unseen. */
export function installCrds(cluster: ClusterSettings, names: readonly string[]): string {
  const advice = applyManifests(cluster, `-l ${COMPONENT}=crds`);
  if (isEmbedded(cluster) || cluster.foreignCrds?.length) return advice;
  return (
    `First see that the name is not somebody else's: kubectl get crd ${names.join(' ')} --ignore-not-found --show-labels\n` +
    'If one is listed without app.kubernetes.io/part-of=outrigger, leave it, and move your kind to a group of your own.\n' +
    `Otherwise, install it. ${advice}`
  );
}

export const RENAME_KIND: string =
  'Leave that CRD as it is: with ours in its place, its objects would lose their fields. ' +
  'Move your kind to an API group of your own, or take its reconciler out of the config.';

export function eventsFix(cluster: ClusterSettings): string {
  const { name, events } = cluster;
  if (isEmbedded(cluster))
    return `Read ${events === 'admission' ? 'webhook' : `${name}-forwarder`}.log among the stack's logs.`;
  if (events === 'admission')
    return `Check that its API server reaches the webhook, and read that function's log. ${reinstall(cluster)}`;
  const logs = `kubectl -n ${SYSTEM_NAMESPACE} logs deployment/outrigger-forwarder`;
  return `See why on ${name}: ${logs}\nIf it is missing, or lacks a right or its token, install it again. ${reinstall(cluster)}`;
}

function applyManifests(cluster: ClusterSettings, flags: string): string {
  const { name, foreignCrds = [] } = cluster;
  // Even the roles alone would let a function write to the other CRD's objects.
  if (foreignCrds.length > 0)
    return `Install nothing on ${name} while a reconciler names ${foreignCrds.join(', ')}. Correct that, and run this again.`;
  if (isEmbedded(cluster))
    return 'Save the config or one of your reconcilers, and `outrigger dev` installs its CRDs and roles again.';
  return (
    `In the project, with kubectl pointing at ${name}, and adding any --stage, --image or other option that you installed with:\n` +
    `outrigger manifests --cluster ${name} | kubectl apply --server-side ${flags} -f -`
  );
}

/** Only the embedded stack gives its functions a kubeconfig file. It has accounts of its own, and no forwarder pod. */
function isEmbedded({ access }: ClusterSettings): boolean {
  return access !== undefined && 'kubeconfig' in access;
}

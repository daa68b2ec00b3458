// This folder installs a cluster's manifests, for `outrigger prepare`. This file looks for reasons not
// to, and writes nothing. `apply.ts` then applies the objects as `kubectl apply --server-side` would.
import { ConfigError } from '../../api/errors.ts';
import { ConfigMap, CustomResourceDefinition, Deployment as KubeDeployment, Namespace } from '../../api/kinds.ts';
import type { Kube } from '../../api/kube.ts';
import type { Draft } from '../../api/object.ts';
import { firstOf, oneLine } from '../../api/values/text.ts';
import { isOwnCrd, missingFields, schemaOf } from '../../core/crd-schema.ts';
import { SYSTEM_NAMESPACE } from '../../core/settings.ts';
import { isSupportedKubernetes, OLDEST_KUBERNETES } from '../../core/version.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { DeployedCluster } from '../deployment.ts';
import { type ForwarderChoice, NODE_IMAGE } from '../manifests/forwarder.ts';
import { FORWARDER_ACCOUNT, INSTALLED_FOR } from '../names.ts';

export interface InstallPlan {
  deployment: string;
  cluster: DeployedCluster;
  objects: readonly Draft[];
  choice: Pick<ForwarderChoice, 'image' | 'nodeImage'>;
  /** Whether to go ahead where the cluster seems to be another, or would lose fields. */
  force: boolean;
}

export interface Preflight {
  /** The same for every address and context of one cluster. */
  clusterId: string;
  /** The names of CRDs that are newer than ours, as after a rollback, and must be left as they are. */
  newerCrds: string[];
}

const FORWARDER = { namespace: SYSTEM_NAMESPACE, name: FORWARDER_ACCOUNT };

/** Throws a `ConfigError` if installing would do harm, or could not work. */
export async function preflight(target: Cluster, plan: InstallPlan, signal: AbortSignal): Promise<Preflight> {
  const { cluster, objects, choice, force } = plan;
  const kube = target.client({ signal });
  const { gitVersion } = await target.connection.json<{ gitVersion: string }>({ path: '/version', signal });
  if (!isSupportedKubernetes(gitVersion)) {
    throw new ConfigError(
      `It runs Kubernetes ${oneLine(gitVersion)}, and Outrigger needs ${OLDEST_KUBERNETES} or later. Upgrade it first.`,
    );
  }
  if (!force) await refuseOtherCluster(kube, plan);
  if (objects.some(({ kind }) => kind === 'Deployment')) {
    if (!cluster.openShift && (await kube.discoverAnyVersion('security.openshift.io', 'SecurityContextConstraints')))
      throw new ConfigError(
        "It is OpenShift, which refuses the forwarder's fixed user. Give it openShift: true in the config.",
      );
    if (!choice.image && !choice.nodeImage) await refuseImageChange(kube);
  }
  const newerCrds: string[] = [];
  for (const crd of objects.filter(({ kind }) => kind === 'CustomResourceDefinition')) {
    if (await mustKeepCrd(kube, crd, force)) newerCrds.push(crd.metadata.name);
  }
  const system = await kube.get(Namespace, { name: 'kube-system' });
  return { clusterId: system?.metadata.uid ?? cluster.name, newerCrds };
}

/** A wrong context would otherwise hand one cluster the roles and the name of another. */
async function refuseOtherCluster(kube: Kube, { deployment, cluster }: InstallPlan): Promise<void> {
  const namespace = await kube.get(Namespace, { name: SYSTEM_NAMESPACE });
  const found = namespace?.metadata.annotations?.[INSTALLED_FOR] ?? (await readForwarderIdentity(kube));
  if (!found || found === `${deployment}/${cluster.name}`) return;
  throw new ConfigError(
    `It was prepared as ${oneLine(found)}, and not as ${deployment}/${cluster.name}. Check its context. ` +
      'If you have renamed it, or moved it to this deployment, add --force.',
  );
}

/** The first release set no annotation, but its forwarder's settings say the same. */
async function readForwarderIdentity(kube: Kube): Promise<string | undefined> {
  const text = (await kube.get(ConfigMap, FORWARDER))?.data?.['settings.json'];
  try {
    const { name, clusters } = JSON.parse(text ?? '');
    return `${name}/${clusters[0].name}`;
  } catch {
    return undefined;
  }
}

/** A cluster that was given its own image may be unable, or forbidden, to pull the default one. */
async function refuseImageChange(kube: Kube): Promise<void> {
  const [container] = (await kube.get(KubeDeployment, FORWARDER))?.spec?.template.spec?.containers ?? [];
  if (!container || container.image === NODE_IMAGE) return;
  const flag = container.command
    ? `--node-image ${oneLine(container.image ?? '')}`
    : "--image with this release's image";
  throw new ConfigError(
    `Its forwarder runs ${oneLine(container.image ?? '')}. Pass ${flag}, or --node-image ${NODE_IMAGE} for the default.`,
  );
}

/** The API server drops from every object the fields that its CRD's schema no longer has. */
async function mustKeepCrd(kube: Kube, crd: Draft, force: boolean): Promise<boolean> {
  const { name } = crd.metadata;
  const live = await kube.get(CustomResourceDefinition, { name });
  if (!live) return false;
  if (!isOwnCrd(live)) {
    throw new ConfigError(
      `Outrigger did not make its CRD ${name}, whose objects would lose their fields. ` +
        'Move your kind to an API group of your own, or take its reconciler out of the config.',
    );
  }
  const lost = missingFields(schemaOf(live), schemaOf(crd));
  if (force || lost.length === 0) return false;
  if (missingFields(schemaOf(crd), schemaOf(live)).length === 0) return true;
  throw new ConfigError(
    `The new CRD ${name} adds fields, but would drop these from its objects:\n${firstOf(lost)}\n` +
      'Put them back in the schema. If no object needs them, add --force.',
  );
}

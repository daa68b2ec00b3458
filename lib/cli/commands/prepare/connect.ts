import { ConfigError, messageOf } from '../../../api/errors.ts';
import type { DeployedCluster, Deployment } from '../../../deploy/deployment.ts';
import { type CredentialSource, fromKubeconfig } from '../../../kube/auth/credentials.ts';
import { eksSource } from '../../../kube/auth/eks.ts';
import { Cluster } from '../../../kube/cluster.ts';
import { isContextOf } from '../../deployment/contexts.ts';

export interface ConnectOptions {
  kubeconfig?: string;
  profile?: string;
  accountProfile?: Record<string, string>;
}

/**
 * Reaches a cluster as the user: by its context among `contexts`, or else, on EKS, with their AWS
 * identity. The current context is never used, since it could be any cluster.
 */
export function connectAsUser(
  { account }: Deployment,
  { name, eks, context: configured }: DeployedCluster,
  contexts: readonly string[],
  { kubeconfig, profile, accountProfile = {} }: ConnectOptions,
): Cluster {
  // An ARN can mean only one cluster, so it wins over a bare name.
  const matching = contexts.filter((each) => isContextOf(each, name, eks));
  const context = configured ?? matching.find((each) => each !== name) ?? matching[0];
  if (context) return new Cluster(name, fromKubeconfig({ kubeconfig, context }));
  if (!eks)
    throw new ConfigError(`Your kubeconfig has no context "${name}". Give the cluster its context in the config.`);

  const caller = { profile: accountProfile[eks.account] ?? profile, account: eks.account };
  const flag = eks.account === account ? '--profile NAME' : `--account-profile ${eks.account}=NAME`;
  const source = eksSource({ name: eks.name, region: eks.region }, caller);
  const explained: CredentialSource = () =>
    source().catch((error: unknown) => {
      throw new ConfigError(
        `${messageOf(error)}\nYour kubeconfig has no context for it. Pass ${flag}, or give the cluster its context in the config.`,
      );
    });
  return new Cluster(name, explained);
}

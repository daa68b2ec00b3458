// What the forwarder's pod needs to assume its IAM role.
//
// EKS injects all this when a pod is created, but only if it has already seen the service account or
// its association, and it admits the pod either way. A pod that is applied together with its account
// can therefore miss it for good. The names here are EKS's own, so its injector adds nothing twice.
import { AGENT_URI } from '../../events/forwarder/pod-identity.ts';
import type { DeployedCluster } from '../deployment.ts';

export interface PodIdentity {
  env: Record<string, string>;
  mount: { name: string; path: string; from: { projected: object } };
}

/** Undefined for a cluster whose forwarder has no role. */
export function podIdentityOf({ eks, forwarderRoleArn }: DeployedCluster): PodIdentity | undefined {
  if (!eks || !forwarderRoleArn) return undefined;
  if (eks.identity === 'irsa') {
    const { mount, file } = projectedToken('aws-iam-token', 'eks.amazonaws.com', 'token', 'sts.amazonaws.com');
    return { mount, env: { AWS_ROLE_ARN: forwarderRoleArn, AWS_WEB_IDENTITY_TOKEN_FILE: file } };
  }
  const [name, audience] = ['eks-pod-identity-token', 'pods.eks.amazonaws.com'];
  const { mount, file } = projectedToken(name, audience, name, audience);
  const env = {
    AWS_CONTAINER_CREDENTIALS_FULL_URI: AGENT_URI,
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file,
  };
  return { mount, env };
}

function projectedToken(
  volume: string,
  folder: string,
  fileName: string,
  audience: string,
): { mount: PodIdentity['mount']; file: string } {
  const path = `/var/run/secrets/${folder}/serviceaccount`;
  const sources = [{ serviceAccountToken: { audience, expirationSeconds: 86_400, path: fileName } }];
  return { mount: { name: volume, path, from: { projected: { sources } } }, file: `${path}/${fileName}` };
}

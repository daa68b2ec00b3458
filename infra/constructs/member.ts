import { CfnAccessEntry, CfnPodIdentityAssociation } from 'aws-cdk-lib/aws-eks';
import {
  AccountPrincipal,
  type IPrincipal,
  PolicyStatement,
  Role,
  ServicePrincipal,
  WebIdentityPrincipal,
} from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import { ConfigError } from '../../lib/api/errors.ts';
import { SYSTEM_NAMESPACE } from '../../lib/core/settings.ts';
import type { DeployedCluster, Deployment } from '../../lib/deploy/deployment.ts';
import { arnOf, describeRoleName, FORWARDER_ACCOUNT, forwarderRoleName, partName } from '../../lib/deploy/names.ts';
import { clusterParts, forwarderRights } from '../rights.ts';
import { requireStackEnv } from './stack-env.ts';

export interface OutriggerMemberProps {
  /** From `loadConfig` or `loadDeployment`. */
  deployment: Deployment;
  /** The name that the config gives an EKS cluster. */
  cluster: string;
}

type EksCluster = NonNullable<DeployedCluster['eks']>;

/**
 * Admits a deployment's functions to one EKS cluster, and gives its forwarder a role. It belongs in the cluster's own
 * account and region, and is deployed after `Outrigger`, whose roles must exist.
 * @example
 * new OutriggerMember(clusterStack, 'Outrigger', { deployment, cluster: 'edge-1' });
 */
export class OutriggerMember extends Construct {
  /** Undefined unless the cluster's `events` is `forwarder`. */
  readonly forwarderRole: Role | undefined;

  constructor(scope: Construct, id: string, { deployment, cluster }: OutriggerMemberProps) {
    super(scope, id);
    const { eks, events, describeRoleArn } = deployment.clusters.find(({ name }) => name === cluster) ?? {};
    if (!eks) {
      throw new ConfigError(
        `The stage ${deployment.stage} has no EKS cluster "${cluster}". Add it to the config, with eks: {}.`,
      );
    }
    requireStackEnv(this, `the cluster ${cluster}`, eks);

    for (const part of clusterParts(deployment)) {
      const name = partName(deployment.name, part);
      // The entry has no access policy, so the group has only the roles that `outrigger manifests`
      // binds to it.
      new CfnAccessEntry(this, part, {
        clusterName: eks.name,
        principalArn: arnOf('iam', deployment, `role/${name}`),
        kubernetesGroups: [name],
        type: 'STANDARD',
      });
    }
    if (describeRoleArn) this.#addDescribeRole(deployment, cluster, eks);
    if (events !== 'forwarder') return;

    const roleName = forwarderRoleName(deployment.name, cluster);
    this.forwarderRole = new Role(this, 'Forwarder', {
      roleName,
      assumedBy: eks.identity === 'irsa' ? irsaPrincipal(eks) : podIdentityPrincipal(eks),
    });
    for (const right of forwarderRights(deployment)) this.forwarderRole.addToPolicy(new PolicyStatement(right));
    if (eks.identity === 'irsa') return;
    new CfnPodIdentityAssociation(this, 'PodIdentity', {
      clusterName: eks.name,
      namespace: SYSTEM_NAMESPACE,
      serviceAccount: FORWARDER_ACCOUNT,
      roleArn: this.forwarderRole.roleArn,
    });
  }

  /** The role by which functions in another account learn the cluster's endpoint and certificate authority. */
  #addDescribeRole(deployment: Deployment, cluster: string, eks: EksCluster): void {
    const functions = clusterParts(deployment).map((part) =>
      arnOf('iam', deployment, `role/${partName(deployment.name, part)}`),
    );
    const role = new Role(this, 'Describe', {
      roleName: describeRoleName(deployment.name, cluster),
      // A condition matches the roles by name. As principals, they would stop matching once recreated.
      assumedBy: new AccountPrincipal(deployment.account).withConditions({
        ArnEquals: { 'aws:PrincipalArn': functions },
      }),
    });
    const resources = [arnOf('eks', eks, `cluster/${eks.name}`)];
    role.addToPolicy(new PolicyStatement({ actions: ['eks:DescribeCluster'], resources }));
  }
}

function podIdentityPrincipal(eks: EksCluster): IPrincipal {
  const StringEquals = {
    'aws:RequestTag/eks-cluster-arn': arnOf('eks', eks, `cluster/${eks.name}`),
    'aws:RequestTag/kubernetes-namespace': SYSTEM_NAMESPACE,
    'aws:RequestTag/kubernetes-service-account': FORWARDER_ACCOUNT,
  };
  return new ServicePrincipal('pods.eks.amazonaws.com', { conditions: { StringEquals } }).withSessionTags();
}

function irsaPrincipal(eks: EksCluster): IPrincipal {
  const issuer = (eks.oidcIssuer ?? '').replace(/^https:\/\/|\/$/g, '');
  return new WebIdentityPrincipal(arnOf('iam', eks, `oidc-provider/${issuer}`), {
    StringEquals: {
      [`${issuer}:sub`]: `system:serviceaccount:${SYSTEM_NAMESPACE}:${FORWARDER_ACCOUNT}`,
      [`${issuer}:aud`]: 'sts.amazonaws.com',
    },
  });
}

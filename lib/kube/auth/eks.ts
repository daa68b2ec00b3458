import { DescribeClusterCommand, type Cluster as DescribedCluster, EKSClient } from '@aws-sdk/client-eks';
import { SignatureV4 } from '@smithy/signature-v4';
import { messageOf } from '../../api/errors.ts';
import { partitionOf } from '../../core/partition.ts';
import type { EksAccess } from '../../core/settings.ts';
import { AwsCallError } from './aws-call-error.ts';
import type { CredentialSource } from './types.ts';

interface Endpoint {
  endpoint: string;
  certificateAuthority: string;
}

/** For a command, which signs with its user's AWS identity. */
interface Caller {
  profile?: string | undefined;
  /** The account that the cluster must be in. Another may have a cluster of the same name. */
  account?: string;
}

const CALL_TIMEOUT_MS = 5000;
/** More than the SDK's three, since a sweep describes a whole fleet in a burst, which EKS may throttle. */
const maxAttempts = 5;

/**
 * Authenticates to an EKS cluster as our own AWS identity, with the token that `aws eks get-token`
 * makes: a presigned URL for STS's GetCallerIdentity. Signing needs no network. EKS is called only
 * if the settings lack the endpoint or the certificate authority.
 */
export function eksSource(access: EksAccess, { profile, account }: Caller = {}): CredentialSource {
  const { name, region, endpoint, certificateAuthority, describeRoleArn } = access;
  const client = new EKSClient({ region, profile, maxAttempts });
  const { credentials, sha256 } = client.config;
  const signer = new SignatureV4({ service: 'sts', region, credentials, sha256 });
  const hostname = `sts.${region}.${partitionOf(region).domain}`;
  let lastGood: Endpoint | undefined;

  const describe = async (): Promise<Endpoint> => {
    const describer = describeRoleArn
      ? new EKSClient({
          region,
          maxAttempts,
          credentials: await (await import('./assume-role.ts')).assumeRole(describeRoleArn),
        })
      : client;
    const cluster = await describeCluster(describer, name);
    const foundIn = cluster.arn?.split(':')[4];
    if (account && foundIn !== account) {
      throw new AwsCallError('eks', `These AWS credentials are for the account ${foundIn}, and not for ${account}.`);
    }
    const found = {
      url: endpoint ?? cluster.endpoint,
      data: certificateAuthority ?? cluster.certificateAuthority?.data,
    };
    if (found.url && found.data) return { endpoint: found.url, certificateAuthority: found.data };
    throw new AwsCallError('eks', `The EKS cluster ${name} has no endpoint yet: it is ${cluster.status}.`);
  };

  const findEndpoint = async (): Promise<Endpoint> => {
    if (endpoint && certificateAuthority) return { endpoint, certificateAuthority };
    try {
      lastGood = await describe();
    } catch (error) {
      // An endpoint hardly ever changes, so a failure of EKS or STS is no reason to give one up.
      if (!lastGood) throw error;
    }
    return lastGood;
  };

  const signToken = async (): Promise<string> => {
    const { query } = await signer.presign(
      {
        method: 'GET',
        protocol: 'https:',
        hostname,
        path: '/',
        query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
        // The cluster's name is a signed header, so that no other cluster accepts the token.
        headers: { host: hostname, 'x-k8s-aws-id': name },
      },
      { expiresIn: 60 },
    );
    const url = `https://${hostname}/?${new URLSearchParams(query as Record<string, string>)}`;
    return `k8s-aws-v1.${Buffer.from(url).toString('base64url')}`;
  };

  return async () => {
    const target = await findEndpoint();
    return {
      server: new URL(target.endpoint),
      options: {
        ca: Buffer.from(target.certificateAuthority, 'base64'),
        headers: { Authorization: `Bearer ${await signToken()}` },
      },
      // EKS accepts a token for 15 minutes, whatever its `expiresIn` says.
      lifeMs: 10 * 60_000,
    };
  };
}

async function describeCluster(client: EKSClient, name: string): Promise<DescribedCluster> {
  try {
    const abortSignal = AbortSignal.timeout(CALL_TIMEOUT_MS);
    return (await client.send(new DescribeClusterCommand({ name }), { abortSignal })).cluster ?? {};
  } catch (error) {
    throw new AwsCallError('eks', `Cannot describe the EKS cluster ${name}: ${messageOf(error)}`, error);
  } finally {
    // The next call is ten minutes away, and a sweep would hold one connection for each cluster.
    client.destroy();
  }
}

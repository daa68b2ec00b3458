import { DescribeClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { SignatureV4 } from '@smithy/signature-v4';
import type { Access } from '../../core/settings.ts';
import type { CredentialSource } from './types.ts';

type EksAccess = Extract<Access, { eks: unknown }>['eks'];

/**
 * Authenticates to an EKS cluster as our own AWS identity, with the token that `aws eks get-token`
 * makes: a presigned URL for STS's GetCallerIdentity. Signing needs no network. EKS is called only
 * if the settings lack the endpoint or the certificate authority.
 */
export function eksSource({ name, region, endpoint, certificateAuthority }: EksAccess): CredentialSource {
  const client = new EKSClient({ region });
  const { credentials, sha256 } = client.config;
  const signer = new SignatureV4({ service: 'sts', region, credentials, sha256 });
  const hostname = `sts.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;

  const findEndpoint = async (): Promise<{ endpoint: string; certificateAuthority: string }> => {
    if (endpoint && certificateAuthority) return { endpoint, certificateAuthority };
    const abortSignal = AbortSignal.timeout(5000);
    const { cluster } = await client.send(new DescribeClusterCommand({ name }), { abortSignal });
    const found = {
      endpoint: endpoint ?? cluster?.endpoint,
      data: certificateAuthority ?? cluster?.certificateAuthority?.data,
    };
    if (!found.endpoint || !found.data)
      throw new Error(`EKS cluster ${name} has no endpoint yet: it is ${cluster?.status}`);
    return { endpoint: found.endpoint, certificateAuthority: found.data };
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

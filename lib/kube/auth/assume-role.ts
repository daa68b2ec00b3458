import { AssumeRoleCommand, STSClient } from '@aws-sdk/client-sts';
import { messageOf } from '../../api/errors.ts';
import { AwsCallError } from './aws-call-error.ts';

const TIMEOUT_MS = 5000;

/**
 * The keys of a role, for the shortest time that STS allows. It calls STS in our own region, so that
 * one VPC endpoint serves for clusters in every region.
 */
export async function assumeRole(
  RoleArn: string,
): Promise<{ accessKeyId: string; secretAccessKey: string; sessionToken: string }> {
  const client = new STSClient();
  try {
    const command = new AssumeRoleCommand({ RoleArn, RoleSessionName: 'outrigger', DurationSeconds: 900 });
    const { Credentials: keys } = await client.send(command, { abortSignal: AbortSignal.timeout(TIMEOUT_MS) });
    return {
      accessKeyId: keys?.AccessKeyId ?? '',
      secretAccessKey: keys?.SecretAccessKey ?? '',
      sessionToken: keys?.SessionToken ?? '',
    };
  } catch (error) {
    throw new AwsCallError('sts', `Cannot assume the role ${RoleArn}: ${messageOf(error)}`, error);
  } finally {
    client.destroy();
  }
}

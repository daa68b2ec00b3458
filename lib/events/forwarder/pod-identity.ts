// Where a pod finds the EKS Pod Identity agent. The manifest has the IPv4 address, since it is
// written without asking the cluster. The forwarder corrects that if its own address is IPv6.
import { isIPv6 } from 'node:net';

export const AGENT_URI = 'http://169.254.170.23/v1/credentials';
const IPV6_AGENT_URI = 'http://[fd00:ec2::23]/v1/credentials';

/** The environment variables to set before the AWS SDK first asks for credentials. */
export function agentVariablesFor({
  POD_IP = '',
  AWS_CONTAINER_CREDENTIALS_FULL_URI: uri,
}: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return uri === AGENT_URI && isIPv6(POD_IP) ? { AWS_CONTAINER_CREDENTIALS_FULL_URI: IPV6_AGENT_URI } : {};
}

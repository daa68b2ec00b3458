import { Stack, Token } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import { ConfigError } from '../../lib/api/errors.ts';

/**
 * Throws unless the stack is in the given account and region. ARNs and queue URLs are worked out
 * from the config, so a stack anywhere else would deploy without an error and never work.
 */
export function requireStackEnv(
  scope: Construct,
  what: string,
  { account, region }: { account: string; region: string },
): void {
  const stack = Stack.of(scope);
  if (stack.account === account && stack.region === region) return;
  const actual = [stack.account, stack.region].some(Token.isUnresolved)
    ? 'has no env'
    : `is in ${stack.account} and ${stack.region}`;
  throw new ConfigError(
    `The stack ${stack.node.path} ${actual}, but the config puts ${what} in ${account} and ${region}. ` +
      `Give the stack env: { account: '${account}', region: '${region}' }.`,
  );
}

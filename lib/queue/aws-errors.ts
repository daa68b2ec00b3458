// Errors of the AWS SDK, explained for the person who ran a command.
import { ConfigError, messageOf } from '../api/errors.ts';
import { oneLine } from '../api/values/text.ts';

const ADVICE: [errorName: RegExp, advice: string][] = [
  [/CredentialsProviderError|TokenProviderError/, 'Sign in to AWS (such as with `aws sso login`), or pass --profile.'],
  [
    /ExpiredToken|InvalidClientTokenId|UnrecognizedClient|InvalidSecurity$|Signature/,
    'AWS does not accept your credentials. Sign in again, or pass --profile.',
  ],
  [/AccessDenied/, 'Your AWS identity lacks this right. See "Rights" in docs/operations/on-call/operating.md.'],
  [/QueueDoesNotExist|NonExistentQueue|ResourceNotFound/, 'It is missing in this account and region. Deploy it again.'],
  [/Throttl/, 'Others in this account and region are using up the quota for this call. Run this again.'],
  [
    /ResourceNotReady|ResourceConflict/,
    'Lambda is updating the function, or waking it after two idle weeks. Wait a few minutes.',
  ],
  [/TooManyRequests/, "Lambda throttled it. Look at the function's reserved concurrency, and the account's limit."],
];

export function isMissingQueue(error: unknown): boolean {
  return error instanceof Error && error.name === 'QueueDoesNotExist';
}

export function isThrottled(error: unknown): boolean {
  return error instanceof Error && /Throttl|RequestLimitExceeded/.test(error.name);
}

/** What a person can do about an error of the AWS SDK. */
export function adviceOn(error: unknown): string {
  if (messageOf(error).includes('Region is missing')) return 'Pass --region, or set AWS_REGION.';
  const advice = ADVICE.find(([name]) => error instanceof Error && name.test(error.name));
  return advice?.[1] ?? 'Check that the deployment is up, your network, and your AWS credentials.';
}

/**
 * The error as a message with advice. `what` is the action that failed, and follows the word
 * "Cannot". A `ConfigError` already has its advice, and is returned as it is.
 */
export function awsError(error: unknown, what: string): ConfigError {
  if (error instanceof ConfigError) return error;
  return new ConfigError(`Cannot ${what}: ${oneLine(messageOf(error)).replace(/\.$/, '')}. ${adviceOn(error)}`);
}

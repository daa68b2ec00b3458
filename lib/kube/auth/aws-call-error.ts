import { ConfigError } from '../../api/errors.ts';

/** A call to AWS failed on the way to a cluster's address. `doctor` chooses its advice by the fields. */
export class AwsCallError extends ConfigError {
  readonly service: 'sts' | 'eks';
  /** False if the service never answered, which in a VPC points to a missing route. */
  readonly answered: boolean;

  constructor(service: 'sts' | 'eks', message: string, sdkError?: unknown) {
    super(message);
    this.service = service;
    const { $metadata } = (sdkError ?? {}) as { $metadata?: { httpStatusCode?: number } };
    this.answered = sdkError === undefined || $metadata?.httpStatusCode !== undefined;
  }
}

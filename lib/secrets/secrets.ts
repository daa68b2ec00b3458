// Reads AWS Secrets Manager, which holds the webhook's secrets and the kubeconfigs of clusters that
// are not reached through EKS. `stored-kubeconfig.ts` turns such a kubeconfig into credentials.

import {
  GetSecretValueCommand,
  SecretsManagerClient,
  type SecretsManagerClientConfig,
} from '@aws-sdk/client-secrets-manager';

const TIMEOUT_MS = 5000;

/** Reads Secrets Manager, and caches nothing. */
export class Secrets {
  readonly client: SecretsManagerClient;

  constructor(config: SecretsManagerClientConfig = {}) {
    this.client = new SecretsManagerClient(config);
  }

  /**
   * Resolves to the secret as UTF-8 text, or to undefined if it does not exist or has no version at
   * that stage.
   */
  async read(id: string, stage = 'AWSCURRENT', signal?: AbortSignal): Promise<string | undefined> {
    const abortSignal = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]);
    try {
      const command = new GetSecretValueCommand({ SecretId: id, VersionStage: stage });
      const { SecretString = '', SecretBinary } = await this.client.send(command, { abortSignal });
      return new TextDecoder().decode(SecretBinary ?? Buffer.from(SecretString));
    } catch (error) {
      if ((error as Error).name === 'ResourceNotFoundException') return undefined;
      throw error;
    }
  }
}

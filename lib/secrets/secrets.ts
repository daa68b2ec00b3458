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

  /** Undefined if there is no such secret, or it has no version at that stage. */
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

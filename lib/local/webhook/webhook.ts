// The embedded stack's webhook: the function's bundle, behind HTTPS on loopback, with a secret for every cluster.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Settings } from '../../core/settings.ts';
import { bundleShared } from '../../deploy/bundle/bundle.ts';
import { WEBHOOK } from '../../deploy/topology.ts';
import { type TokenPurpose, tokenOf } from '../../events/webhook/token.ts';
import { LocalFunction } from '../aws/lambda.ts';
import { EmbeddedSecrets } from '../aws/secrets.ts';
import { FunctionUrl } from './function-url.ts';

const SECRET_PREFIX = 'outrigger/webhook/';

/** It listens before the settings are written, since they hold its URL, and gets its function afterwards. */
export class EmbeddedWebhook implements AsyncDisposable {
  readonly server: FunctionUrl = new FunctionUrl(WEBHOOK.maxConcurrency);
  readonly secrets: EmbeddedSecrets = new EmbeddedSecrets();
  readonly certificateFile: string;
  readonly #scratch: string;
  #bundling: Promise<void> | undefined;
  #function: LocalFunction | undefined;

  constructor(scratch: string) {
    this.#scratch = scratch;
    this.certificateFile = join(scratch, 'webhook.crt');
  }

  async listen(clusters: readonly { name: string }[]): Promise<void> {
    for (const { name } of clusters) this.secrets.put(`${SECRET_PREFIX}${name}`);
    await Promise.all([this.server.listen(), this.secrets.listen()]);
    writeFileSync(this.certificateFile, this.server.certificate);
  }

  get settings(): Settings['webhook'] {
    return { url: this.server.url, secretPrefix: SECRET_PREFIX };
  }

  /** The first points an AWS SDK at the secrets. The others are for `curl`. */
  get env(): Record<string, string> {
    return {
      AWS_ENDPOINT_URL_SECRETS_MANAGER: this.secrets.endpoint,
      OUTRIGGER_WEBHOOK_URL: this.server.url.replace(/\/$/, ''),
      OUTRIGGER_WEBHOOK_CA: this.certificateFile,
    };
  }

  token(cluster: string, use: TokenPurpose): string {
    return tokenOf(this.secrets.current(`${SECRET_PREFIX}${cluster}`) ?? '', cluster, use);
  }

  /** Puts new instances behind the URL, which read the settings afresh. Nothing is bundled until the first request. */
  async deploy(env: Record<string, string>, onLine: (line: string, functionName: string) => void): Promise<void> {
    const bundles = join(this.#scratch, 'bundles');
    const spec = { ...WEBHOOK, trigger: { type: 'schedule', everyMs: undefined } } as const;
    const fn = new LocalFunction(spec, join(bundles, spec.name, 'index.mjs'), env, (line) => onLine(line, spec.name));
    this.server.invoke = async (event) => {
      this.#bundling ??= bundleShared(spec.name, bundles);
      await this.#bundling;
      return fn.invoke(event);
    };
    const former = this.#function;
    this.#function = fn;
    await former?.[Symbol.asyncDispose]();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.server[Symbol.dispose]();
    this.secrets[Symbol.dispose]();
    await this.#bundling?.catch(() => {});
    await this.#function?.[Symbol.asyncDispose]();
  }
}

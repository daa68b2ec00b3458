// The embedded stack's webhook: the same bundle that Lambda would run, with a secret for each
// cluster. `function-url.ts` serves it over HTTPS on loopback, with a certificate from
// `certificate.ts`, and `admission.ts` registers it with an API server.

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

/**
 * Start it in two steps. `listen` comes first, because the settings must hold its URL. `deploy`
 * comes after the settings have been written, because the function reads them.
 */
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

  /**
   * Variables that point an AWS SDK at the embedded secrets, and give `curl` the webhook's URL and
   * certificate.
   */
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

  /**
   * Replaces the function's instances by new ones, which read the settings again. Bundling waits
   * for the first request.
   */
  async deploy(env: Record<string, string>, onLine: (line: string, functionName: string) => void): Promise<void> {
    const bundles = join(this.#scratch, 'bundles');
    const spec = { ...WEBHOOK, trigger: { type: 'schedule', everyMs: undefined } } as const;
    const fn = new LocalFunction(spec, join(bundles, spec.name, 'index.mjs'), env, (line) => onLine(line, spec.name));
    this.server.invoke = async (event) => {
      this.#bundling ??= bundleShared(spec.name, bundles);
      await this.#bundling;
      return fn.invoke(event);
    };
    const previous = this.#function;
    this.#function = fn;
    await previous?.[Symbol.asyncDispose]();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.server[Symbol.dispose]();
    this.secrets[Symbol.dispose]();
    await this.#bundling?.catch(() => {});
    await this.#function?.[Symbol.asyncDispose]();
  }
}

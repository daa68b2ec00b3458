// While a config file is loaded, `outrigger-k8s/cdk` resolves to this module, so that reading a
// config does not load CDK.
import type { Config } from './schema.ts';

export type { Config };

/**
 * Types a config. Make it the default export of `outrigger.config.ts`. It is checked when it is loaded.
 * @example
 * export default defineConfig({
 *   stages: { prod: { account: '111111111111', region: 'eu-west-1', clusters: [{ name: 'hub', eks: {} }] } },
 * });
 */
export function defineConfig(config: Config): Config {
  return config;
}

import { dirname } from 'node:path';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

const root = dirname(import.meta.dirname);

/** So that no long file is left to run alone at the end. */
class LongestFirst extends BaseSequencer {
  async sort(files) {
    const isLong = ({ moduleId }) => Number(/\/test\/(e2e|faults|infra)\//.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => isLong(b) - isLong(a));
  }
}

export default defineConfig({
  root,
  resolve: {
    alias: {
      'outrigger-k8s/cdk': `${root}/infra/index.ts`,
      'outrigger-k8s/testing': `${root}/lib/testing/index.ts`,
      'outrigger-k8s/worker': `${root}/lib/worker/index.ts`,
      'outrigger-k8s': `${root}/lib/api/index.ts`,
    },
  },
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/install.ts',
    // Most files run a control plane of their own, and spend most of their time waiting on it.
    maxWorkers: 2,
    sequence: { sequencer: LongestFirst },
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 50 } },
    env: {
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ACCESS_KEY_ID: 'test',
      AWS_SECRET_ACCESS_KEY: 'test',
      AWS_ENDPOINT_URL: 'http://127.0.0.1:1',
      POWERTOOLS_LOG_LEVEL: 'SILENT',
      POWERTOOLS_METRICS_DISABLED: 'true',
      NO_COLOR: '1',
    },
  },
});

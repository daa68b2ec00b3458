// What the measures share: the embedded stack with every built-in reconciler, and a set of
// Counters.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { BUNDLE_FILE, bundleForwarder } from '../../lib/deploy/manifests/forwarder-bundle.ts';
import { freePort } from '../../lib/local/process/ports.ts';
import { startStack } from '../../lib/local/stack.ts';
import { until } from '../../lib/local/until.ts';
import { Counter } from './counter.ts';
import { forEachConcurrently } from './numbers.ts';

const namespace = 'default';

export async function startRig() {
  const seen = { reconciles: [], onLine: undefined };
  const stack = await startStack({
    reconcilers: [join(import.meta.dirname, 'counter.ts')],
    events: 'none',
    settings: { sweepEvery: 'off' },
    onWarning: console.error,
    onLine(line) {
      seen.onLine?.(line);
      if (line.includes('"message":"Reconciled"')) seen.reconciles.push(line);
    },
  });
  const { cluster } = stack.members[0];
  const kube = cluster.client();
  const bundle = join(stack.logs, BUNDLE_FILE);
  writeFileSync(bundle, await bundleForwarder());
  const refs = [];
  let value = 0;

  return {
    stack,
    cluster,
    kube,
    refs,
    seen,
    [Symbol.asyncDispose]: () => stack[Symbol.asyncDispose](),

    edit: (ref) => kube.patch(Counter, ref, { spec: { value: ++value } }),

    /**
     * Edits every Counter and creates more up to `count`, so that each one's status is out of date.
     */
    async makeStale(count) {
      await forEachConcurrently([...refs], this.edit);
      const added = Array.from({ length: count - refs.length }, (_, index) => ({
        namespace,
        name: `c${refs.length + index}`,
      }));
      await forEachConcurrently(added, (metadata) => kube.create(Counter, { metadata, spec: { value } }));
      for (const ref of added) refs.push(ref);
    },

    async verify() {
      const behind = (await kube.list(Counter)).filter(({ spec, status }) => status.value !== spec.value);
      if (behind.length > 0) throw new Error(`${behind.length} objects did not converge.`);
    },

    /**
     * Waits for `count` reconciles. It polls more often than `until`, since it ends a timed
     * section.
     */
    async reconciled(count) {
      const giveUpAt = Date.now() + 1_200_000;
      while (seen.reconciles.length < count) {
        if (Date.now() > giveUpAt) throw new Error(`Only ${seen.reconciles.length} of ${count} reconciles came.`);
        await sleep(10);
      }
    },

    /** The reads and status writes of Counters so far, from the API server's own metrics. */
    async requests() {
      const metrics = await cluster.connection.send({ path: '/metrics', headers: { accept: 'text/plain' } }, text);
      const sum = (filter) =>
        metrics
          .split('\n')
          .filter(
            (line) =>
              line.startsWith('apiserver_request_total') && line.includes('resource="counters"') && filter.test(line),
          )
          .reduce((total, line) => total + Number(line.split(' ').pop()), 0);
      return { reads: sum(/verb="(GET|LIST)"/), writes: sum(/subresource="status",verb="(PATCH|PUT|APPLY)"/) };
    },

    /** Starts the bundle that a forwarder's pod runs. */
    async forwarder() {
      const address = `127.0.0.1:${await freePort()}`;
      const args = [bundle, '--cluster', 'hub', '--health-address', address];
      const child = spawn(process.execPath, args, { env: stack.env, stdio: ['ignore', 'ignore', 'inherit'] });
      return {
        ready: () => until('the forwarder', async () => (await fetch(`http://${address}/readyz`)).ok),
        idle: () =>
          until('the forwarder', async () => (await (await fetch(`http://${address}/readyz`)).json()).pending === 0),
        peakMegabytes: () => (/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1] * 1024) / 1e6,
        async [Symbol.asyncDispose]() {
          child.kill();
          await once(child, 'exit');
        },
      };
    },
  };
}

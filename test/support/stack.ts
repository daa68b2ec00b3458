import { join } from 'node:path';
import { expect } from 'vitest';
import { CustomResourceDefinition, crdOf } from '../../lib/api/index.ts';
import { startStack } from '../../lib/local/stack.ts';
import { until } from '../../lib/local/until.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { recordSends } from './aws/queues.ts';
import { installCrd } from './cluster/cluster.ts';
import { recordCalls } from './cluster/rights.ts';
import { run } from './commands.ts';
import { conditionOf, grant, newNamespace } from './objects.ts';

/** The embedded stack, with what it sends and logs on record. */
export async function startTestStack(options = {}) {
  const lines = [];
  const onLine = (line) => lines.push(line.startsWith('{') ? JSON.parse(line) : { message: line });
  const stack = await startStack({ builtIns: ['work'], ...options, onLine });
  const kube = stack.members[0].cluster.client();
  const sent = recordSends(stack.sqsServer);
  const refusedCalls = recordCalls(stack);
  const command = (program, args, input?) => run(join(stack.bin, program), args, { env: stack.env, input });
  const about =
    ({ metadata }) =>
    (entry) =>
      entry.name === metadata.name && entry.namespace === metadata.namespace;
  const fresh = (object) =>
    kube.get({ ...object, plural: `${object.kind.toLowerCase()}s`, namespaced: true }, object.metadata);
  /** Waits until a condition of the object's current generation matches, and returns the object. */
  const reaches = async (object, type, expected = {}, timeout = 30_000) => {
    let latest;
    const read = async () => {
      latest = await fresh(object);
      const condition = conditionOf(latest, type);
      return condition?.observedGeneration === latest?.metadata.generation && condition
        ? condition
        : { other: latest?.status?.conditions };
    };
    await expect.poll(read, { timeout }).toMatchObject({ status: 'True', ...expected });
    return latest;
  };
  return {
    stack,
    kube,
    lines,
    sent,
    command,
    fresh,
    reaches,
    async stop() {
      await stack[Symbol.asyncDispose]();
      expect(refusedCalls(), 'calls that infra/rights.ts does not allow').toEqual([]);
    },
    sentFor: (object) => sent.filter(about(object)),
    reconcilesOf: (object) => lines.filter(about(object)).filter(({ message }) => message === 'Reconciled'),
    /** A namespace whose default account may do anything in it, or anywhere. */
    async team({ everywhere = false } = {}) {
      const namespace = await newNamespace(kube);
      await grant(kube, { namespace, name: 'default' }, everywhere ? undefined : namespace);
      return namespace;
    },
    work: (namespace, manifests, spec = {}, name = 'app') =>
      kube.create(Work, { metadata: { namespace, name }, spec: { manifests, ...spec } }),
    /** Deletes a Work, and waits until it has gone. */
    async remove(work, timeout = 30_000) {
      await kube.delete(Work, work.metadata);
      await expect.poll(() => fresh(work), { timeout }).toBeUndefined();
    },
    /** Installs again the CRDs that a test has deleted from the hub, and waits until changes are seen. */
    async reinstall(...resources) {
      for (const resource of resources) {
        await until('the CRD to go', async () => !(await kube.get(CustomResourceDefinition, crdOf(resource).metadata)));
        await installCrd(kube, resource);
      }
      await stack.forwarders.get('hub').stop();
      await stack.forwarders.get('hub').start();
    },
    /** Holds back the messages of a function's queue until disposed of. It can still be invoked directly. */
    withoutTrigger(part) {
      const fn = stack.functions.get(part);
      const invoke = fn.invoke.bind(fn);
      const restored = Promise.withResolvers();
      fn.invoke = async (event) => {
        if (event.Records) await restored.promise;
        return invoke(event);
      };
      return {
        [Symbol.dispose]() {
          fn.invoke = invoke;
          restored.resolve();
        },
      };
    },
    async deadLetters(object?) {
      const { stdout, stderr, code } = await command('outrigger', ['dlq', 'list', '--json']);
      expect(code, stderr).toBe(0);
      return JSON.parse(stdout).filter(object ? about(object) : Boolean);
    },
  };
}

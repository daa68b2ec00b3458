// Runs one scenario in a namespace of its own. The real handlers run with their generated roles,
// and reach the API server and SQS through the crash proxy. This file stands in for Lambda's event
// source, delivering one message at a time, and controls the functions' clock.
import { ChangeMessageVisibilityCommand, DeleteMessageCommand } from '@aws-sdk/client-sqs';
import { visibilitySeconds } from '../../../lib/deploy/topology.ts';
import { Cluster } from '../../../lib/kube/cluster.ts';
import { toSqsRecord } from '../../../lib/local/aws/triggers.ts';
import { timerQueues, workQueues } from '../../../lib/queue/names.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';
import { Sqs } from '../../../lib/queue/sqs.ts';
import { environmentOf } from '../../../lib/runtime/environment.ts';
import { reconcileBatch } from '../../../lib/runtime/reconcile/batch.ts';
import { relayBatch } from '../../../lib/runtime/relay.ts';
import { startQueues } from '../../support/aws/queues.ts';
import { newNamespace } from '../../support/objects.ts';
import { CrashProxy } from './crash-proxy.ts';
import { NamespaceObserver } from './observer.ts';

/** One API server plays all three clusters. */
const CLUSTERS = ['hub', 'edge-1', 'edge-2'];
const TIMERS = timerQueues('test').queue;
const REDELIVERY_MS = visibilitySeconds({ timeoutSeconds: 60 }) * 1000;
/** A longer timer is a periodic check. Firing it would hide a request that the crash has lost. */
const SHORT_TIMER_MS = 5000;
const MAX_ROUNDS = 60;

/**
 * Resolves to the writes that were made, and the state after each stage. `crashAfter` is the title
 * of a write: the invocation that makes it crashes there, and SQS delivers its message again. With
 * `abandon`, the user deletes everything between the crash and that redelivery.
 */
export async function runScenario(hub, scenario, { crashAfter = undefined, abandon = false } = {}) {
  await using cleanup = new AsyncDisposableStack();
  const run = new Run(hub, scenario);
  await run.start(cleanup, crashAfter);
  const { proxy, observer, user } = run;
  const states = {};
  for (const { name, act, done } of scenario.stages) {
    proxy.stage = name;
    await act(user);
    await run.settle(done, { stopAtCrash: abandon });
    if (abandon && proxy.hasCrashed) break;
    states[name] = observer.snapshot();
  }
  if (abandon) {
    proxy.stage = 'abandoned';
    await scenario.abandon(user);
    const hasNoneOfOurs = (objects) =>
      !Object.values(objects).some(({ apiVersion }) => apiVersion.startsWith('outrigger'));
    await run.settle(scenario.isAbandoned ?? hasNoneOfOurs, { anyTimer: true });
  }
  return { states, end: observer.objects, writes: proxy.writes, hasCrashed: proxy.hasCrashed };
}

class Run {
  #aheadMs = 0;
  #timers = [];
  #instances = new Map();

  constructor(hub, scenario) {
    Object.assign(this, { hub, scenario });
  }

  now = () => Date.now() + this.#aheadMs;

  async start(cleanup, crashAfter) {
    const { hub, scenario } = this;
    const namespace = await newNamespace(hub.kube);
    const clusters = CLUSTERS.map((name) => ({ name, access: { kubeconfig: '', context: name } }));
    const settings = { clusters, maxAttempts: 2, sweepEvery: 'off', redriveEvery: 'off' };
    this.cleanup = cleanup;
    this.queues = cleanup.use(await startQueues(scenario.reconcilers, settings));
    cleanup.defer(() => this.queues.sqs.client.destroy());
    this.outbox = new Outbox(this.queues.sqs, 'test');
    this.observer = new NamespaceObserver(hub.kube, namespace, scenario);
    this.proxy = cleanup.use(new CrashProxy(crashAfter, this.observer.normalize));
    const { server, options } = await hub.credentials();
    this.apiUrl = await this.proxy.proxyApiServer(server, options);
    this.sqsUrl = await this.proxy.proxySqs(this.queues.server.env.AWS_ENDPOINT_URL);
    this.user = {
      kube: hub.kube,
      kubectl: hub.cluster.client({ fieldManager: 'kubectl' }),
      namespace,
      now: this.now,
      at: (name) => ({ namespace, name }),
      wait: (ms) => (this.#aheadMs += ms),
      redrive: () => this.#redrive(),
    };
  }

  /**
   * Delivers messages until none is queued and `done` holds. A timer is fired only when the work
   * queues are empty and `done` does not hold yet.
   */
  async settle(done, { stopAtCrash = false, anyTimer = false }) {
    const { observer, proxy } = this;
    for (let round = 0; round < MAX_ROUNDS; round++) {
      await this.outbox.enqueue(await observer.observe());
      if (stopAtCrash && proxy.hasCrashed) return;
      if (await this.#deliverWork()) continue;
      if (done(observer.objects, proxy.writes)) return;
      if (!(await this.#fireTimer(anyTimer))) break;
    }
    const statuses = Object.entries(observer.objects).map(([id, { status }]) => `${id} ${JSON.stringify(status)}`);
    const writes = proxy.writes.slice(-12).map(({ title }) => title);
    throw new Error([`The stage "${proxy.stage}" does not end.`, ...statuses, ...writes].join('\n'));
  }

  async #deliverWork() {
    for (const reconciler of this.scenario.reconcilers) {
      const { queue } = workQueues('test', reconciler.name);
      const messages = await this.#receive(queue);
      const nameIn = ({ Body }) => JSON.parse(Body).name;
      for (const message of messages.sort((a, b) => nameIn(a).localeCompare(nameIn(b)))) {
        await this.#invoke(reconciler.name, queue, message, (environment, event, deadline) =>
          reconcileBatch(environment, reconciler, event, deadline),
        );
      }
      if (messages.length > 0) return true;
    }
    return false;
  }

  /** Fires the newest eligible timer, since older ones were set for states that have passed. */
  async #fireTimer(anyTimer) {
    for (let batch = [undefined]; batch.length > 0; this.#timers.push(...batch)) batch = await this.#receive(TIMERS);
    const dueAt = ({ Body }) => Date.parse(JSON.parse(Body).dueAt);
    const index = this.#timers.findLastIndex((timer) => anyTimer || dueAt(timer) - this.now() <= SHORT_TIMER_MS);
    if (index < 0) return false;
    const [timer] = this.#timers.splice(index, 1);
    this.#aheadMs += Math.max(dueAt(timer) - this.now() + 1, 0);
    await this.#invoke('relay', TIMERS, timer, relayBatch);
    return true;
  }

  async #invoke(name, queue, message, handle) {
    const { sqs } = this.queues;
    const event = { Records: [toSqsRecord(message, queue)] };
    const environment = this.#instances.get(name) ?? this.#coldStart(name);
    const result = await this.proxy.invoke(name, (deadline) => handle(environment, event, deadline));
    const receipt = { QueueUrl: sqs.url(queue), ReceiptHandle: message.ReceiptHandle };
    if (result?.batchItemFailures.length > 0) throw new Error(`${name} reported a message as failed: ${message.Body}`);
    if (result) return sqs.client.send(new DeleteMessageCommand(receipt));
    // The invocation has crashed. Its instance is gone, and the message returns after its time-out.
    this.#instances.delete(name);
    this.#aheadMs += REDELIVERY_MS;
    return sqs.client.send(new ChangeMessageVisibilityCommand({ ...receipt, VisibilityTimeout: 0 }));
  }

  #coldStart(name) {
    const { settings, server } = this.queues;
    const { AWS_REGION: region, AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = server.env;
    const sqs = new Sqs(settings.queueBaseUrl, {
      endpoint: this.sqsUrl,
      region,
      credentials: { accessKeyId, secretAccessKey },
    });
    const headers = { authorization: `Bearer ${this.hub.tokens[name]}` };
    const credentials = async () => ({ server: new URL(this.apiUrl), options: { headers } });
    const clusters = new Map(CLUSTERS.map((each) => [each, new Cluster(each, credentials)]));
    this.cleanup.defer(() => sqs.client.destroy());
    this.#instances.set(name, { ...environmentOf(settings, sqs), clusters, now: this.now });
    return this.#instances.get(name);
  }

  async #redrive() {
    const { deadLetters } = workQueues('test', this.scenario.reconcilers[0].name);
    await this.outbox.enqueue((await this.#receive(deadLetters)).map(({ Body }) => JSON.parse(Body)));
  }

  #receive(queue) {
    return this.queues.sqs.receive(queue, { waitSeconds: 0 });
  }
}

// One life cycle in a namespace of its own: the real handlers with their generated roles, behind the tripwire. This
// file plays Lambda's event source, one message at a time, and keeps the functions' clock.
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
import { Scene } from './observer.ts';
import { Tripwire } from './crash-proxy.ts';

/** All three are the one API server. */
const CLUSTERS = ['hub', 'edge-1', 'edge-2'];
const TIMERS = timerQueues('test').queue;
const REDELIVERY_MS = visibilitySeconds({ timeoutSeconds: 60 }) * 1000;
/** A longer timer is a periodic check, which would hide a wake that the crash has lost. */
const SHORT_TIMER_MS = 5000;
const MAX_ROUNDS = 60;

/**
 * Resolves to the writes, and the state after each stage. With `cutAfter`, the invocation that makes that write ends
 * there, and SQS delivers its message again. With `abandon`, the user deletes everything before that.
 */
export async function live(site, life, { cutAfter = undefined, abandon = false } = {}) {
  await using cleanup = new AsyncDisposableStack();
  const run = new Run(site, life);
  await run.start(cleanup, cutAfter);
  const { tripwire, scene, user } = run;
  const states = {};
  for (const { name, act, done } of life.stages) {
    tripwire.stage = name;
    await act(user);
    await run.settle(done, { stopAtCut: abandon });
    if (abandon && tripwire.tripped) break;
    states[name] = scene.snapshot();
  }
  if (abandon) {
    tripwire.stage = 'abandoned';
    await life.abandon(user);
    await run.settle(
      (objects) => !Object.values(objects).some(({ apiVersion }) => apiVersion.startsWith('outrigger')),
      {
        anyTimer: true,
      },
    );
  }
  return { states, end: scene.objects, writes: tripwire.writes, tripped: tripwire.tripped };
}

class Run {
  #aheadMs = 0;
  #timers = [];
  #instances = new Map();

  constructor(site, life) {
    Object.assign(this, { site, life });
  }

  now = () => Date.now() + this.#aheadMs;

  async start(cleanup, cutAfter) {
    const { site, life } = this;
    const namespace = await newNamespace(site.kube);
    const clusters = CLUSTERS.map((name) => ({ name, access: { kubeconfig: '', context: name } }));
    const settings = { clusters, maxAttempts: 2, sweepEvery: 'off', redriveEvery: 'off' };
    this.cleanup = cleanup;
    this.queues = cleanup.use(await startQueues(life.reconcilers, settings));
    cleanup.defer(() => this.queues.sqs.client.destroy());
    this.outbox = new Outbox(this.queues.sqs, 'test');
    this.scene = new Scene(site.kube, namespace, life);
    this.tripwire = cleanup.use(new Tripwire(cutAfter, this.scene.plain));
    const { server, options } = await site.credentials();
    this.apiUrl = await this.tripwire.before(server, options);
    this.sqsUrl = await this.tripwire.beforeSqs(this.queues.server.env.AWS_ENDPOINT_URL);
    this.user = {
      kube: site.kube,
      kubectl: site.cluster.client({ fieldManager: 'kubectl' }),
      namespace,
      now: this.now,
      at: (name) => ({ namespace, name }),
      wait: (ms) => (this.#aheadMs += ms),
      redrive: () => this.#redrive(),
    };
  }

  /** Delivers until nothing is queued and `done` holds. A timer fires only when nothing else would get there. */
  async settle(done, { stopAtCut = false, anyTimer = false }) {
    const { scene, tripwire } = this;
    for (let round = 0; round < MAX_ROUNDS; round++) {
      await this.outbox.enqueue(await scene.look());
      if (stopAtCut && tripwire.tripped) return;
      if (await this.#deliverWork()) continue;
      if (done(scene.objects)) return;
      if (!(await this.#fireTimer(anyTimer))) break;
    }
    const statuses = Object.entries(scene.objects).map(([id, { status }]) => `${id} ${JSON.stringify(status)}`);
    const writes = tripwire.writes.slice(-12).map(({ title }) => title);
    throw new Error([`The stage "${tripwire.stage}" does not end.`, ...statuses, ...writes].join('\n'));
  }

  async #deliverWork() {
    for (const reconciler of this.life.reconcilers) {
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

  /** The newest, since older ones belong to states that are over. */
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
    const answer = await this.tripwire.watch(name, (deadline) => handle(environment, event, deadline));
    const receipt = { QueueUrl: sqs.url(queue), ReceiptHandle: message.ReceiptHandle };
    if (answer?.batchItemFailures.length > 0) throw new Error(`${name} left a message to SQS: ${message.Body}`);
    if (answer) return sqs.client.send(new DeleteMessageCommand(receipt));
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
    const headers = { authorization: `Bearer ${this.site.tokens[name]}` };
    const credentials = async () => ({ server: new URL(this.apiUrl), options: { headers } });
    const clusters = new Map(CLUSTERS.map((each) => [each, new Cluster(each, credentials)]));
    this.cleanup.defer(() => sqs.client.destroy());
    this.#instances.set(name, { ...environmentOf(settings, sqs), clusters, now: this.now });
    return this.#instances.get(name);
  }

  async #redrive() {
    const { deadLetters } = workQueues('test', this.life.reconcilers[0].name);
    await this.outbox.enqueue((await this.#receive(deadLetters)).map(({ Body }) => JSON.parse(Body)));
  }

  #receive(queue) {
    return this.queues.sqs.receive(queue, { waitSeconds: 0 });
  }
}

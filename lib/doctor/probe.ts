// The command's half of the probe. It sends a message by each route, and waits for a function to
// record its arrival (see function/probe.ts). Each stage relies only on what the stages before it
// have shown to work, so a probe that is lost points at one link.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../api/errors.ts';
import { reconcilePart } from '../core/rbac.ts';
import { requestFor } from '../queue/message.ts';
import { timerQueues, workQueues } from '../queue/names.ts';
import { Outbox, requireAccepted } from '../queue/outbox.ts';
import { type ClusterSettings, eventsFix, reinstallFix } from './advice.ts';
import { driftFix, judgeInvocation, logAdvice } from './aws-checks.ts';
import {
  askInChunks,
  broken,
  type CheckedDeployment,
  type CheckResult,
  type CheckVerdict,
  inconclusive,
  ok,
  skipped,
} from './check.ts';
import { type ProbeRoute, probeKey } from './function/probe.ts';
import type { ByCluster } from './function/questions.ts';

export interface ProbeOptions {
  clusters: readonly ClusterSettings[];
  /** Whether that reconciler's function has its rights in that cluster, and is not paused there. */
  canProbe(reconciler: string, cluster: string): boolean;
  /** How long each stage may take. */
  timeoutMs: number;
}

const POLL_MS = 500;
const PREVENTED = 'prevented by a pause or by a fault above';

/** A reconciler, the cluster in which it was probed, and the verdict. */
interface Probed {
  name: string;
  cluster: ClusterSettings | undefined;
  verdict: CheckVerdict;
}

export async function probe(deployment: CheckedDeployment, options: ProbeOptions): Promise<CheckResult[]> {
  const queues = await Promise.all(
    deployment.settings.reconcilers.map(({ name }) => probeQueue(deployment, name, options)),
  );
  const withWorkingQueue = queues.flatMap(({ name, cluster, verdict }) =>
    cluster && verdict.status === 'ok' ? { name, cluster } : [],
  );
  const timers = await Promise.all(
    withWorkingQueue.map(({ name, cluster }) => probeTimers(deployment, name, cluster, options)),
  );
  const withWorkingTimers = timers.filter(({ verdict }) => verdict.status === 'ok');
  const events = await probeEvents(deployment, { withWorkingQueue, withWorkingTimers }, options);

  const result = (subject: string, verdict: CheckVerdict): CheckResult => ({ hop: 'probe', subject, ...verdict });
  return [
    ...queues.map(({ name, verdict }) => result(`${name} queue`, verdict)),
    ...timers.map(({ name, verdict }) => result(`${name} timers`, verdict)),
    ...options.clusters.map(({ name }) => result(`${name} events`, events.get(name) ?? skipped(PREVENTED))),
  ];
}

/** The first stage: whether a message in a reconciler's work queue reaches its function. */
async function probeQueue(
  deployment: CheckedDeployment,
  name: string,
  { clusters, canProbe, timeoutMs }: ProbeOptions,
): Promise<Probed> {
  const cluster = clusters.find((each) => canProbe(name, each.name));
  if (!cluster) return { name, cluster, verdict: skipped(PREVENTED) };
  const part = reconcilePart({ name });
  const { queue } = workQueues(deployment.settings.name, name);
  const lost = broken(
    `A reconcile request sent to ${queue} did not reach ${part} within ${timeoutMs / 1000} s.`,
    triggerFix(part, deployment),
  );
  const verdicts = await probeRoute(deployment, name, [cluster], 'queue', timeoutMs, () => lost);
  return { name, cluster, verdict: verdicts.get(cluster.name) ?? lost };
}

/** The second stage: whether a timer that a reconciler's function sends comes back to it. */
async function probeTimers(
  deployment: CheckedDeployment,
  name: string,
  cluster: ClusterSettings,
  { timeoutMs }: ProbeOptions,
): Promise<Probed> {
  const { queue } = timerQueues(deployment.settings.name);
  const lost = broken(
    `A timer did not come back from ${queue} within ${timeoutMs / 1000} s, so retries and checks wait too.`,
    triggerFix('relay', deployment),
  );
  const verdicts = await probeRoute(deployment, name, [cluster], 'timer', timeoutMs, () => lost);
  return { name, cluster, verdict: verdicts.get(cluster.name) ?? lost };
}

/** The third stage: whether a change in each cluster reaches a function. The verdicts are by cluster. */
async function probeEvents(
  deployment: CheckedDeployment,
  reconcilers: Record<'withWorkingQueue' | 'withWorkingTimers', readonly { name: string }[]>,
  { clusters, canProbe, timeoutMs }: ProbeOptions,
): Promise<Map<string, CheckVerdict>> {
  const watchesConfigMaps = deployment.settings.reconcilers.some(({ children }) =>
    children.some(({ apiVersion, kind }) => apiVersion === 'v1' && kind === 'ConfigMap'),
  );
  /** The name of a reconciler that can receive the cluster's probe, or why there is none. */
  const receiverFor = (cluster: ClusterSettings): string | CheckVerdict => {
    if (cluster.events === 'none') return skipped('it sends no events');
    if (!watchesConfigMaps) return skipped('the probe is a ConfigMap, and no reconciler follows those');
    // The admission webhook sends its reconcile requests as timers.
    const candidates = cluster.events === 'admission' ? reconcilers.withWorkingTimers : reconcilers.withWorkingQueue;
    return candidates.find(({ name }) => canProbe(name, cluster.name))?.name ?? skipped(PREVENTED);
  };
  const lost = (cluster: ClusterSettings): CheckVerdict => {
    const by = cluster.events === 'admission' ? 'its admission webhook' : 'its forwarder';
    const detail = `A change in ${cluster.name} was not passed on by ${by} within ${timeoutMs / 1000} s.`;
    return broken(detail, eventsFix(cluster));
  };
  const groups = [...Map.groupBy(clusters, receiverFor)].map(async ([receiver, members]) => {
    if (typeof receiver !== 'string') return members.map(({ name }) => [name, receiver] as const);
    return [...(await probeRoute(deployment, receiver, members, 'event', timeoutMs, lost))];
  });
  return new Map((await Promise.all(groups)).flat());
}

/** Advice for a function that does not receive its queue's messages. */
function triggerFix(part: string, deployment: CheckedDeployment): string {
  const mappings = deployment.aws(
    'lambda',
    'list-event-source-mappings',
    '--function-name',
    deployment.functions.nameOf(part),
  );
  const enabled = deployment.stack ? `Check that its trigger is enabled: ${mappings}\n` : '';
  return `${enabled}If the queue has a backlog, try a longer --timeout. ${logAdvice(part, deployment)}`;
}

const ROUTE_DESCRIPTIONS: Record<ProbeRoute, string> = {
  queue: 'queue → function → cluster',
  timer: 'function → timer queue → relay → queue → function',
  event: 'change in the cluster → queue → function → cluster',
};

/**
 * Launches a probe by one route in each of the clusters, and polls until it has arrived or time is
 * up.
 */
async function probeRoute(
  deployment: CheckedDeployment,
  reconciler: string,
  clusters: readonly ClusterSettings[],
  route: ProbeRoute,
  timeoutMs: number,
  lost: (cluster: ClusterSettings) => CheckVerdict,
): Promise<Map<string, CheckVerdict>> {
  const { settings, sqs, functions } = deployment;
  const part = reconcilePart({ name: reconciler });
  const verdicts = new Map<string, CheckVerdict>();
  const undecided = (): ClusterSettings[] => clusters.filter(({ name }) => !verdicts.has(name));
  const ask = (outrigger: 'launchProbe' | 'readProbe'): Promise<ByCluster<string>> =>
    askInChunks(
      undecided().map(({ name }) => name),
      (some) => functions.ask<typeof outrigger>(part, { outrigger, clusters: some, route }),
    );

  try {
    const tokens = new Map<string, string>();
    const launched = await ask('launchProbe');
    for (const cluster of clusters) {
      const answer = launched[cluster.name];
      if (answer && 'value' in answer) tokens.set(cluster.name, answer.value);
      else {
        const fix = answer?.cause === 'sqs' ? driftFix(deployment) : reinstallFix(cluster);
        verdicts.set(cluster.name, broken(`${part} could not start the probe: ${answer?.error}`, fix));
      }
    }
    // The function has started the other two routes itself. This one starts with a message from
    // here.
    for (const [cluster, token] of route === 'queue' ? tokens : []) {
      const request = { ...requestFor(probeKey(reconciler, cluster), 'manual'), probe: token };
      await requireAccepted(new Outbox(sqs, settings.name).enqueue([request])).catch((error: unknown) => {
        verdicts.set(
          cluster,
          inconclusive(messageOf(error), 'Check that the queue exists, and your right to send to it.'),
        );
      });
    }

    for (const giveUpAt = Date.now() + timeoutMs; undecided().length > 0; await sleep(POLL_MS)) {
      const isLast = Date.now() >= giveUpAt;
      const stamps = await ask('readProbe');
      for (const cluster of undecided()) {
        const stamp = stamps[cluster.name];
        const read = stamp && 'value' in stamp;
        if (read && stamp.value >= (tokens.get(cluster.name) ?? ''))
          verdicts.set(cluster.name, ok(ROUTE_DESCRIPTIONS[route]));
        else if (isLast && read) verdicts.set(cluster.name, lost(cluster));
        else if (isLast)
          verdicts.set(cluster.name, inconclusive('The probe could not be read back.', 'Run this again.'));
      }
      if (undecided().length === 0) break;
    }
  } catch (error) {
    for (const { name } of undecided()) verdicts.set(name, judgeInvocation(error, part, deployment));
  }
  return verdicts;
}

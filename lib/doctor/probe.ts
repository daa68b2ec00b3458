// Sends a wake by each route, and waits for a function to stamp its arrival. Each stage uses only what the one before
// has shown to work, so a probe that is lost names one hop.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../api/errors.ts';
import { reconcilePart } from '../core/rbac.ts';
import { requestFor } from '../queue/message.ts';
import { timerQueues, workQueues } from '../queue/names.ts';
import { Outbox, requireAccepted } from '../queue/outbox.ts';
import { type ClusterSettings, eventsFix, reinstall } from './advice.ts';
import { judgeInvocation, undoDrift, whereToLook } from './aws-checks.ts';
import {
  aboutEach,
  broken,
  type CheckedDeployment,
  type CheckResult,
  ok,
  skipped,
  unknown,
  type Verdict,
} from './check.ts';
import { type ProbeRoute, probeKey } from './function/probe.ts';
import type { ByCluster } from './function/questions.ts';

export interface ProbeOptions {
  clusters: readonly ClusterSettings[];
  /** Whether that reconciler's function has what it needs in that cluster, and may write there. */
  usable(reconciler: string, cluster: string): boolean;
  /** For each stage. */
  timeoutMs: number;
}

const POLL_MS = 500;
const BARRED = 'barred by a pause or by a fault above';

export async function probe(
  patient: CheckedDeployment,
  { clusters, usable, timeoutMs }: ProbeOptions,
): Promise<CheckResult[]> {
  const { settings } = patient;
  const within = `within ${timeoutMs / 1000} s`;
  const findings: CheckResult[] = [];
  const report = (subject: string, verdict: Verdict): void => void findings.push({ hop: 'probe', subject, ...verdict });

  const stages = settings.reconcilers.map(async ({ name }) => {
    const cluster = clusters.find((each) => usable(name, each.name));
    if (!cluster) return { name, verdict: skipped(BARRED) };
    const part = reconcilePart({ name });
    const lost = broken(
      `A wake sent to ${workQueues(settings.name, name).queue} did not reach ${part} ${within}.`,
      triggerFix(part, patient),
    );
    const verdicts = await send(patient, name, [cluster], 'queue', timeoutMs, () => lost);
    return { name, cluster, verdict: verdicts.get(cluster.name) ?? lost };
  });
  const first = await Promise.all(stages);
  for (const { name, verdict } of first) report(`${name} queue`, verdict);
  const fed = first.flatMap(({ name, cluster, verdict }) =>
    cluster && verdict.status === 'ok' ? { name, cluster } : [],
  );

  const lostTimer = broken(
    `A timer did not come back from ${timerQueues(settings.name).queue} ${within}, so retries and checks wait too.`,
    triggerFix('relay', patient),
  );
  const timers = await Promise.all(
    fed.map(async ({ name, cluster }) => {
      const verdicts = await send(patient, name, [cluster], 'timer', timeoutMs, () => lostTimer);
      return { name, verdict: verdicts.get(cluster.name) ?? lostTimer };
    }),
  );
  for (const { name, verdict } of timers) report(`${name} timers`, verdict);

  const followed = settings.reconcilers.some(({ children }) =>
    children.some(({ apiVersion, kind }) => apiVersion === 'v1' && kind === 'ConfigMap'),
  );
  const carrierOf = (cluster: ClusterSettings): string | Verdict => {
    if (cluster.events === 'none') return skipped('it sends no events');
    if (!followed) return skipped('the probe is a ConfigMap, and no reconciler follows those');
    // The admission webhook's wakes go by way of the timers.
    const able = cluster.events === 'admission' ? timers.filter(({ verdict }) => verdict.status === 'ok') : fed;
    return able.find(({ name }) => usable(name, cluster.name))?.name ?? skipped(BARRED);
  };
  const lostEvent = (cluster: ClusterSettings): Verdict => {
    const by = cluster.events === 'admission' ? 'its admission webhook' : 'its forwarder';
    return broken(`A change in ${cluster.name} was not passed on by ${by} ${within}.`, eventsFix(cluster));
  };
  const events = new Map<string, Verdict>();
  await Promise.all(
    [...Map.groupBy(clusters, carrierOf)].map(async ([carrier, members]) => {
      const verdicts =
        typeof carrier === 'string'
          ? await send(patient, carrier, members, 'event', timeoutMs, lostEvent)
          : members.map(({ name }) => [name, carrier] as const);
      for (const [name, verdict] of verdicts) events.set(name, verdict);
    }),
  );
  for (const { name } of clusters) report(`${name} events`, events.get(name) ?? skipped(BARRED));
  return findings;
}

function triggerFix(part: string, patient: CheckedDeployment): string {
  const mappings = patient.aws(
    'lambda',
    'list-event-source-mappings',
    '--function-name',
    patient.functions.nameOf(part),
  );
  const enabled = patient.stack ? `Check that its trigger is enabled: ${mappings}\n` : '';
  return `${enabled}If the queue has a backlog, try a longer --timeout. ${whereToLook(part, patient)}`;
}

const PASSED: Record<ProbeRoute, string> = {
  queue: 'queue → function → cluster',
  timer: 'function → timer queue → relay → queue → function',
  event: 'change in the cluster → queue → function → cluster',
};

/** One route, by one reconciler, in each of the clusters. */
async function send(
  patient: CheckedDeployment,
  reconciler: string,
  clusters: readonly ClusterSettings[],
  route: ProbeRoute,
  timeoutMs: number,
  lost: (cluster: ClusterSettings) => Verdict,
): Promise<Map<string, Verdict>> {
  const { settings, sqs, functions } = patient;
  const part = reconcilePart({ name: reconciler });
  const verdicts = new Map<string, Verdict>();
  const open = (): ClusterSettings[] => clusters.filter(({ name }) => !verdicts.has(name));
  const ask = (outrigger: 'launchProbe' | 'readProbe'): Promise<ByCluster<string>> =>
    aboutEach(
      open().map(({ name }) => name),
      (some) => functions.ask<typeof outrigger>(part, { outrigger, clusters: some, route }),
    );

  try {
    const tokens = new Map<string, string>();
    const launched = await ask('launchProbe');
    for (const cluster of clusters) {
      const answer = launched[cluster.name];
      if (answer && 'value' in answer) tokens.set(cluster.name, answer.value);
      else {
        const fix = answer?.cause === 'sqs' ? undoDrift(patient) : reinstall(cluster);
        verdicts.set(cluster.name, broken(`${part} could not start the probe: ${answer?.error}`, fix));
      }
    }
    for (const [cluster, token] of route === 'queue' ? tokens : []) {
      const wake = { ...requestFor(probeKey(reconciler, cluster), 'manual'), probe: token };
      await requireAccepted(new Outbox(sqs, settings.name).enqueue([wake])).catch((error: unknown) => {
        verdicts.set(cluster, unknown(messageOf(error), 'Check that the queue exists, and your right to send to it.'));
      });
    }

    for (const giveUpAt = Date.now() + timeoutMs; open().length > 0; await sleep(POLL_MS)) {
      const isLast = Date.now() >= giveUpAt;
      const stamps = await ask('readProbe');
      for (const cluster of open()) {
        const stamp = stamps[cluster.name];
        const read = stamp && 'value' in stamp;
        if (read && stamp.value >= (tokens.get(cluster.name) ?? '')) verdicts.set(cluster.name, ok(PASSED[route]));
        else if (isLast && read) verdicts.set(cluster.name, lost(cluster));
        else if (isLast) verdicts.set(cluster.name, unknown('The probe could not be read back.', 'Run this again.'));
      }
      if (open().length === 0) break;
    }
  } catch (error) {
    for (const { name } of open()) verdicts.set(name, judgeInvocation(error, part, patient));
  }
  return verdicts;
}

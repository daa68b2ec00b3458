import { reconcilePart } from '../core/rbac.ts';
import { isPaused } from '../queue/fleet-pause.ts';
import type { ClusterSettings } from './advice.ts';
import { checkBrake, checkConfig, checkFunction, checkQueues, judgeInvocation } from './aws-checks.ts';
import { aboutEach, type CheckedDeployment, type CheckResult, HOPS, skipped } from './check.ts';
import { foreignCrdsIn, judgeCluster, type Reports } from './cluster-checks.ts';
import type { Examination } from './function/examination.ts';
import type { ByCluster } from './function/questions.ts';
import { probe } from './probe.ts';

export interface DiagnosisOptions {
  clusters: readonly ClusterSettings[];
  /** How long each stage of the probe may take. Undefined for no probe, and so no write. */
  probeMs: number | undefined;
  onStage?: (text: string) => void;
}

/** Checks a deployment hop by hop. All that concerns a cluster is seen through the functions, never from here. */
export async function diagnose(
  patient: CheckedDeployment,
  { clusters, probeMs, onStage }: DiagnosisOptions,
): Promise<CheckResult[]> {
  const { settings, functions } = patient;
  const visitors = [...settings.reconcilers.map(reconcilePart), 'sweep'];
  onStage?.('Checking the queues and the functions');
  const [queues, { findings: brake, pauses }, checked] = await Promise.all([
    checkQueues(patient),
    checkBrake(patient),
    Promise.all([...visitors, 'relay', 'redrive'].map((part) => checkFunction(patient, part))),
  ]);

  onStage?.('Having the functions check the clusters');
  const names = clusters.map(({ name }) => name);
  const answers = new Map<string, ByCluster<Examination>>();
  const byFunction = await Promise.all(
    checked.map(async ({ finding }): Promise<CheckResult> => {
      const { subject: part, status } = finding;
      if (!visitors.includes(part) || status === 'broken' || status === 'unknown') return finding;
      try {
        const ask = (some: string[]): Promise<ByCluster<Examination>> =>
          functions.ask<'examine'>(part, { outrigger: 'examine', clusters: some });
        answers.set(part, await aboutEach(names, ask));
        return finding;
      } catch (error) {
        return { hop: 'functions', subject: part, ...judgeInvocation(error, part, patient) };
      }
    }),
  );
  const reportsOf = (cluster: string): Reports =>
    new Map(
      visitors.flatMap((part) => {
        const report = answers.get(part)?.[cluster];
        return report ? [[part, report]] : [];
      }),
    );
  const version = checked[0]?.version ?? '';
  const examined = clusters.map((cluster) => ({
    ...cluster,
    foreignCrds: foreignCrdsIn(settings, reportsOf(cluster.name)),
  }));
  const inClusters = examined.flatMap((cluster) => judgeCluster(settings, cluster, reportsOf(cluster.name), version));

  const usable = (name: string, cluster: string): boolean => {
    const report = reportsOf(cluster).get(reconcilePart({ name }));
    const sound = report !== undefined && 'value' in report && report.value.missingRights.length === 0;
    return sound && pauses !== undefined && !isPaused(pauses, cluster);
  };
  if (probeMs !== undefined) onStage?.('Probing');
  const probed: CheckResult[] =
    probeMs === undefined
      ? [{ hop: 'probe', subject: settings.name, ...skipped('not asked for') }]
      : await probe(patient, { clusters: examined, usable, timeoutMs: probeMs });

  return [
    ...checkConfig(patient),
    ...queues,
    ...brake,
    ...byFunction,
    ...blamed(inClusters, probed, patient),
    ...probed,
  ].sort((a, b) => HOPS.indexOf(a.hop) - HOPS.indexOf(b.hop));
}

/** Heartbeats travel through the first reconciler's queue. While that is not read, silence says nothing of a forwarder. */
function blamed(
  findings: CheckResult[],
  probed: readonly CheckResult[],
  { settings }: CheckedDeployment,
): CheckResult[] {
  const carrier = `${settings.reconcilers[0]?.name} queue`;
  if (!probed.some(({ subject, status }) => subject === carrier && status === 'broken')) return findings;
  return findings.map(({ hop, subject, ...verdict }) => ({
    hop,
    subject,
    ...(hop === 'heartbeat' && verdict.status === 'broken' ? skipped(`heartbeats wait in the ${carrier}`) : verdict),
  }));
}

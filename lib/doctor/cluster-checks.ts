// The checks of what is in a cluster: credentials, CRDs, rights and heartbeats. They do no I/O, and
// judge what the functions found there.
import { type Kind, resourceName } from '../api/object.ts';
import { ControllerFailure } from '../core/failure-record.ts';
import type { ReconcilerOutline } from '../core/outline.ts';
import { reconcilePart } from '../core/rbac.ts';
import { periodMs, type Settings } from '../core/settings.ts';
import { eventSourcesOf } from '../events/rules.ts';
import { isAdmitted } from '../events/webhook/admission.ts';
import {
  accessFix,
  type ClusterSettings,
  eventsFix,
  FOREIGN_CRD_FIX,
  installCrdsFix,
  reinstallFix,
  updateCrdsFix,
} from './advice.ts';
import { broken, type CheckResult, type CheckVerdict, inconclusive, ok, skipped, warning } from './check.ts';
import type { Examination } from './function/examination.ts';
import type { ByCluster } from './function/questions.ts';

/** What each function that could be asked found in one cluster, by the name of its part. */
export type ClusterReports = Map<string, ByCluster<Examination>[string]>;

/** Three missed heartbeats. */
const SILENCE_MS = 3 * 60_000;

/**
 * The CRDs that somebody else made. The functions may not read CRDs, only their published schemas.
 * But every CRD of ours declares `status.retry`, so one that lacks it is not ours.
 */
export function foreignCrdsIn({ reconcilers }: Settings, reports: ClusterReports): string[] {
  return reconcilers.flatMap((outline) => {
    const report = reports.get(reconcilePart(outline));
    const missing = (report && 'value' in report && report.value.crd?.missingFields) || [];
    return missing.some((field) => /^status(\.retry(\.(attempts|nextAt|lastError))?)?$/.test(field))
      ? resourceName(installedKindOf(outline))
      : [];
  });
}

/** The kind whose CRD the reconciler needs from us. */
function installedKindOf({ resource, controller }: ReconcilerOutline): Kind<unknown> {
  return controller ? ControllerFailure : resource;
}

export function judgeCluster(
  settings: Settings,
  cluster: ClusterSettings,
  reports: ClusterReports,
  version: string,
): CheckResult[] {
  const resultFor =
    (hop: CheckResult['hop']) =>
    (verdict: CheckVerdict): CheckResult => ({ hop, subject: cluster.name, ...verdict });
  if (reports.size === 0) return [resultFor('credentials')(skipped('no function could be asked'))];
  const failures = [...reports].flatMap(([part, report]) => ('error' in report ? [{ part, ...report }] : []));
  const found = new Map([...reports].flatMap(([part, report]) => ('value' in report ? [[part, report.value]] : [])));

  // Functions that failed with the same error share one result.
  const accessFaults = [...Map.groupBy(failures, ({ error }) => error)].map(([error, alike]) =>
    broken(`${alike.map(({ part }) => part).join(', ')}: ${error}`, accessFix(cluster, alike[0])),
  );
  const access = accessFaults.length > 0 ? accessFaults : [ok('the functions reach it, and are accepted')];
  const credentials = access.map(resultFor('credentials'));
  if (found.size === 0) return credentials;
  // The first reconciler's function is the one that receives heartbeats.
  const receiver = found.get(reconcilePart(settings.reconcilers[0] ?? { name: '' }));
  return [
    ...credentials,
    ...judgeCrds(settings, cluster, found).map(resultFor('crds')),
    ...judgeRights(cluster, found).map(resultFor('rbac')),
    ...judgeHeartbeat(settings, cluster, receiver?.heartbeat, version).map(resultFor('heartbeat')),
  ];
}

function judgeCrds(
  { reconcilers }: Settings,
  cluster: ClusterSettings,
  found: Map<string, Examination>,
): CheckVerdict[] {
  const crds = reconcilers.flatMap((outline) => {
    const crd = found.get(reconcilePart(outline))?.crd;
    return crd ? [{ ...crd, resource: installedKindOf(outline) }] : [];
  });
  if (crds.length === 0) return [skipped("no reconciler's function could check them")];
  const { foreignCrds = [] } = cluster;
  const foreign = foreignCrds.map((name) => broken(`${name} is a CRD that Outrigger did not make.`, FOREIGN_CRD_FIX));
  const unserved = crds.filter(({ served }) => !served).map(({ resource }) => resourceName(resource));
  const problems = crds.flatMap(({ served, missingFields, resource }) => {
    if (!served) return `${resourceName(resource)} is not served at ${resource.apiVersion}.`;
    if (missingFields.length === 0 || foreignCrds.includes(resourceName(resource))) return [];
    return `${resourceName(resource)} is older than its function, and drops ${missingFields.join(', ')}.`;
  });
  if (problems.length === 0) return foreign.length > 0 ? foreign : [ok('installed')];
  // The advised command applies every CRD, so it is forced only if each was seen to be ours.
  const unseen = reconcilers.filter((outline) => !found.get(reconcilePart(outline))?.crd);
  const doubtful = [...new Set([...unserved, ...unseen.map(installedKindOf).map(resourceName)])];
  const fix = doubtful.length > 0 ? installCrdsFix(cluster, doubtful) : updateCrdsFix(cluster);
  return [...foreign, broken([...new Set(problems)].join('\n'), fix)];
}

function judgeRights(cluster: ClusterSettings, found: Map<string, Examination>): CheckVerdict[] {
  const problems = [...found].flatMap(([part, { missingRights }]) =>
    missingRights.length > 0 ? `${part} may not: ${missingRights.join(', ')}.` : [],
  );
  return [
    problems.length > 0 ? broken(problems.join('\n'), reinstallFix(cluster)) : ok('the functions have their rights'),
  ];
}

export function judgeHeartbeat(
  settings: Settings,
  cluster: ClusterSettings,
  heartbeat: Examination['heartbeat'],
  version: string,
): CheckVerdict[] {
  const byAdmission = cluster.events === 'admission';
  // In admission mode there is no forwarder, and a heartbeat comes only with each sweep.
  const sweepEveryMs = periodMs(settings.sweepEvery);
  if (cluster.events === 'none') return [skipped('it sends no events')];
  if (byAdmission && !sweepEveryMs) return [skipped('admission has none while the sweep is off')];
  if (heartbeat === undefined) return [skipped('the function that records it could not be asked')];
  if (heartbeat && 'error' in heartbeat)
    return [inconclusive(`It cannot be read: ${heartbeat.error}`, reinstallFix(cluster))];
  if (!heartbeat && byAdmission)
    return [warning('None has arrived yet. One comes with each sweep.', 'If the probe passes, wait for the sweep.')];
  if (!heartbeat) return [broken('None has ever arrived.', eventsFix(cluster))];
  if (heartbeat.ageMs > SILENCE_MS + (byAdmission ? 2 * (sweepEveryMs ?? 0) : 0))
    return [broken(`The last one arrived ${Math.round(heartbeat.ageMs / 60_000)} minutes ago.`, eventsFix(cluster))];

  const sender = byAdmission ? 'The admission webhook' : 'The forwarder';
  const expected = eventSourcesOf(settings.reconcilers, { cluster: cluster.name, hub: settings.hub })
    .filter((source) => !byAdmission || isAdmitted(source))
    .map(({ kind }) => resourceName(kind));
  const unwatched = heartbeat.unwatched.filter((name) => expected.includes(name));
  const verdicts: CheckVerdict[] = [];
  if (unwatched.length > 0)
    verdicts.push(
      broken(`${sender} did not watch ${unwatched.join(', ')} at its last heartbeat.`, reinstallFix(cluster)),
    );
  if (heartbeat.version !== version)
    verdicts.push(
      warning(`${sender} is at ${heartbeat.version}, and the functions at ${version}.`, reinstallFix(cluster)),
    );
  return verdicts.length > 0 ? verdicts : [ok(`recent, from ${version}, watching every kind`)];
}

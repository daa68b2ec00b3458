// The hops that lie in a cluster, judged from what the functions found there. No I/O.
import { resourceName } from '../api/object.ts';
import { reconcilePart } from '../core/rbac.ts';
import { periodMs, type Settings } from '../core/settings.ts';
import { eventSourcesOf } from '../events/rules.ts';
import { isAdmitted } from '../events/webhook/admission.ts';
import { type ClusterSettings, eventsFix, installCrds, RENAME_KIND, reinstall, updateCrds } from './advice.ts';
import { broken, type CheckResult, ok, skipped, unknown, type Verdict, warning } from './check.ts';
import type { Examination } from './function/examination.ts';
import type { ByCluster, ClusterFailure } from './function/questions.ts';

/** What each function that could be asked said about one cluster, by its part. */
export type Reports = Map<string, ByCluster<Examination>[string]>;

/** Three missed heartbeats. */
const SILENCE_MS = 3 * 60_000;

/** The functions have no rights on CRDs. But every CRD of ours declares `status.retry`, so one that lacks it is not. */
export function foreignCrdsIn({ reconcilers }: Settings, reports: Reports): string[] {
  return reconcilers.flatMap((outline) => {
    const report = reports.get(reconcilePart(outline));
    const missing = (report && 'value' in report && report.value.crd?.missingFields) || [];
    return missing.some((field) => /^status(\.retry(\.(attempts|nextAt|lastError))?)?$/.test(field))
      ? resourceName(outline.resource)
      : [];
  });
}

export function judgeCluster(
  settings: Settings,
  cluster: ClusterSettings,
  reports: Reports,
  version: string,
): CheckResult[] {
  const at =
    (hop: CheckResult['hop']) =>
    (verdict: Verdict): CheckResult => ({ hop, subject: cluster.name, ...verdict });
  if (reports.size === 0) return [at('credentials')(skipped('no function could be asked'))];
  const failures = [...reports].flatMap(([part, report]) => ('error' in report ? [{ part, ...report }] : []));
  const found = new Map([...reports].flatMap(([part, report]) => ('value' in report ? [[part, report.value]] : [])));

  const access = [...Map.groupBy(failures, ({ error }) => error)].map(([error, alike]) =>
    broken(`${alike.map(({ part }) => part).join(', ')}: ${error}`, accessFix(cluster, alike[0]?.cause)),
  );
  const credentials = (access.length > 0 ? access : [ok('the functions reach it, and are accepted')]).map(
    at('credentials'),
  );
  if (found.size === 0) return credentials;
  const receiver = found.get(reconcilePart(settings.reconcilers[0] ?? { name: '' }));
  return [
    ...credentials,
    ...judgeCrds(settings, cluster, found).map(at('crds')),
    ...judgeRights(cluster, found).map(at('rbac')),
    ...judgeHeartbeat(settings, cluster, receiver?.heartbeat, version).map(at('heartbeat')),
  ];
}

function accessFix(cluster: ClusterSettings, cause: ClusterFailure['cause'] | undefined): string {
  const { access } = cluster;
  if (cause === 'other')
    return 'Check that its API server is up, and that the functions have a route to it: their VPC, its firewall.';
  if (access && 'eks' in access) {
    return cause === 'unauthorized'
      ? "Deploy the cluster's member stack, which makes the functions' access entries. A recreated role needs a new one."
      : `Check that the EKS cluster ${access.eks.name} exists in ${access.eks.region}, and deploy again.`;
  }
  if (access && 'secret' in access) return `Put a working kubeconfig in the secret ${access.secret.id}.`;
  return `Correct the functions' kubeconfig for ${cluster.name}.`;
}

function judgeCrds({ reconcilers }: Settings, cluster: ClusterSettings, found: Map<string, Examination>): Verdict[] {
  const crds = reconcilers.flatMap((outline) => {
    const crd = found.get(reconcilePart(outline))?.crd;
    return crd ? [{ ...crd, resource: outline.resource }] : [];
  });
  if (crds.length === 0) return [skipped("no reconciler's function could look")];
  const { foreignCrds = [] } = cluster;
  const foreign = foreignCrds.map((name) => broken(`${name} is a CRD that Outrigger did not make.`, RENAME_KIND));
  const unserved = crds.filter(({ served }) => !served).map(({ resource }) => resourceName(resource));
  const problems = crds.flatMap(({ served, missingFields, resource }) => {
    if (!served) return `${resourceName(resource)} is not served at ${resource.apiVersion}.`;
    if (missingFields.length === 0 || foreignCrds.includes(resourceName(resource))) return [];
    return `${resourceName(resource)} is older than its function, and drops ${missingFields.join(', ')}.`;
  });
  if (problems.length === 0) return foreign.length > 0 ? foreign : [ok('installed')];
  // The command covers every CRD, so it is forced only if each of them was seen.
  const unseen = reconcilers.filter((outline) => !found.get(reconcilePart(outline))?.crd);
  const doubtful = [...unserved, ...unseen.map(({ resource }) => resourceName(resource))];
  const fix = doubtful.length > 0 ? installCrds(cluster, doubtful) : updateCrds(cluster);
  return [...foreign, broken(problems.join('\n'), fix)];
}

function judgeRights(cluster: ClusterSettings, found: Map<string, Examination>): Verdict[] {
  const problems = [...found].flatMap(([part, { missingRights }]) =>
    missingRights.length > 0 ? `${part} may not: ${missingRights.join(', ')}.` : [],
  );
  return [
    problems.length > 0 ? broken(problems.join('\n'), reinstall(cluster)) : ok('the functions have their rights'),
  ];
}

export function judgeHeartbeat(
  settings: Settings,
  cluster: ClusterSettings,
  heartbeat: Examination['heartbeat'],
  version: string,
): Verdict[] {
  const byAdmission = cluster.events === 'admission';
  // There is no forwarder to send one: each sweep causes a review that stands for it.
  const everySweep = periodMs(settings.sweepEvery);
  if (cluster.events === 'none') return [skipped('it sends no events')];
  if (byAdmission && !everySweep) return [skipped('admission has none while the sweep is off')];
  if (heartbeat === undefined) return [skipped('the function that records it could not look')];
  if (heartbeat && 'error' in heartbeat) return [unknown(`It cannot be read: ${heartbeat.error}`, reinstall(cluster))];
  if (!heartbeat && byAdmission)
    return [warning('None has arrived yet. One comes with each sweep.', 'If the probe passes, wait for the sweep.')];
  if (!heartbeat) return [broken('None has ever arrived.', eventsFix(cluster))];
  if (heartbeat.ageMs > SILENCE_MS + (byAdmission ? 2 * (everySweep ?? 0) : 0))
    return [broken(`The last one arrived ${Math.round(heartbeat.ageMs / 60_000)} minutes ago.`, eventsFix(cluster))];

  const sender = byAdmission ? 'The admission webhook' : 'The forwarder';
  const expected = eventSourcesOf(settings.reconcilers, { cluster: cluster.name, hub: settings.hub })
    .filter((source) => !byAdmission || isAdmitted(source))
    .map(({ kind }) => resourceName(kind));
  const unwatched = heartbeat.unwatched.filter((name) => expected.includes(name));
  const verdicts: Verdict[] = [];
  if (unwatched.length > 0)
    verdicts.push(broken(`${sender} did not watch ${unwatched.join(', ')} at its last heartbeat.`, reinstall(cluster)));
  if (heartbeat.version !== version)
    verdicts.push(
      warning(`${sender} is at ${heartbeat.version}, and the functions at ${version}.`, reinstall(cluster)),
    );
  return verdicts.length > 0 ? verdicts : [ok(`recent, from ${version}, watching every kind`)];
}

// Whether the Work function's concurrency is enough for a fleet at rest, whose periodic checks never stop.
import { parseDuration } from '../api/values/duration.ts';
import { counted } from '../api/values/text.ts';
import { MOST_CONCURRENCY } from './config/schema.ts';
import type { Deployment } from './deployment.ts';

interface FleetSize {
  worksPerCluster: number;
  objectsPerWork: number;
  checkInterval: string;
}

/** How long a check occupies a 512 MB function. See "50,000 apps" in docs/reference/performance.md. */
const CHECK_MS = { base: 40, perObject: 15 };

/** How many invocations the periodic checks keep busy, on average. */
export function busyInvocations(
  clusters: number,
  { worksPerCluster, objectsPerWork, checkInterval }: FleetSize,
): number {
  return (
    (clusters * worksPerCluster * (CHECK_MS.base + objectsPerWork * CHECK_MS.perObject)) / parseDuration(checkInterval)
  );
}

/** Undefined if the checks leave at least one invocation for changes. */
export function capacityWarningOf({ stage, clusters, functions, fleetSize }: Deployment): string | undefined {
  const trigger = functions.find(({ reconciler }) => reconciler === 'work')?.trigger;
  const { worksPerCluster = 50, objectsPerWork = 3, checkInterval = '10m' } = fleetSize ?? {};
  const busy = busyInvocations(clusters.length, { worksPerCluster, objectsPerWork, checkInterval });
  if (trigger?.type !== 'queue' || busy <= trigger.maxConcurrency - 1) return undefined;
  const advised = Math.ceil(2 * busy);
  const remedy =
    advised <= MOST_CONCURRENCY
      ? `Set overrides: { work: { concurrency: ${advised} } }, or give the Works a longer checkInterval.`
      : 'Give the Works a longer checkInterval, or split the stage.';
  return (
    `Stage ${stage}: a concurrency of ${trigger.maxConcurrency} cannot keep up with its fleet. Checking ` +
    `${counted(worksPerCluster, 'Work')} of ${counted(objectsPerWork, 'object')} on each of ` +
    `${counted(clusters.length, 'cluster')} every ${checkInterval} keeps about ${busy.toFixed(1)} invocations busy, ` +
    `so changes would wait. ${remedy} If those figures are wrong, set fleetSize.`
  );
}

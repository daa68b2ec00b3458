// `pause` and `resume`. They need SQS alone, so they work while clusters and functions do not.
import { setTimeout as sleep } from 'node:timers/promises';
import { timestamp } from '../../../api/conditions.ts';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { compareText, oneLine } from '../../../api/values/text.ts';
import { FALLBACK_PERIOD_MS } from '../../../core/schedule.ts';
import { awsError } from '../../../queue/aws-errors.ts';
import { FleetPause, isPaused, PAUSE_DELAY_MS, type Pause } from '../../../queue/fleet-pause.ts';
import {
  clusterNamed,
  type DeploymentOptions,
  type OpenDeployment,
  openDeployment,
} from '../../deployment/deployment.ts';

export interface BrakeOptions extends DeploymentOptions {
  cluster?: string;
  json?: boolean;
}

const ROUSE_MS = 5000;

export async function pause(options: BrakeOptions): Promise<void> {
  const { cluster } = options;
  const { deployment, brake, pauses } = await openBrake(options);
  if (cluster !== undefined) clusterNamed(deployment.settings, cluster);
  const earlier = pauses.find((each) => each.cluster === cluster);
  const own = earlier ?? { cluster, since: timestamp(Date.now()) };
  if (!earlier) {
    await brake.pause(cluster, own.since).catch((error: unknown) => {
      if (!cluster || !/too many tags/i.test(messageOf(error))) throw awsError(error, 'pause, and nothing was paused');
      throw new ConfigError(
        `${cluster} was not paused: SQS has no room for another. Pause them all: ${deployment.command('pause')}`,
      );
    });
    // So that what is printed is already true.
    await sleep(PAUSE_DELAY_MS);
  }
  print(options, earlier ? pauses : [...pauses, own], [
    earlier
      ? `Changes to ${subjectOf(own)} of ${deployment.title} have been paused since ${oneLine(own.since)}.`
      : `Paused changes to ${subjectOf(own)} of ${deployment.title}. A reconcile that has already begun runs to its end.`,
    `Wakes are kept until: ${deployment.command('resume', ...(cluster ? ['--cluster', cluster] : []))}`,
  ]);
}

export async function resume(options: BrakeOptions): Promise<void> {
  const { cluster } = options;
  const { deployment, brake, pauses } = await openBrake(options);
  const { settings, title, command } = deployment;
  const ending = pauses.filter((each) => cluster === undefined || each.cluster === cluster);
  // A cluster that was retired while paused can still be resumed.
  if (cluster !== undefined && ending.length === 0) clusterNamed(settings, cluster);
  const left = pauses.filter((each) => !ending.includes(each));
  if (cluster !== undefined && isPaused(left, cluster)) {
    throw new ConfigError(
      `All clusters are paused, so ${cluster} cannot be resumed alone, and nothing was changed. To resume all: ${command('resume')}`,
    );
  }
  const stillPaused = left.length > 0 ? [`Still paused: ${left.map(subjectOf).join(', ')}.`] : [];
  if (ending.length === 0)
    return print(options, left, [
      `${cluster ? `${cluster} is not` : 'Nothing is'} paused in ${title}.`,
      ...stillPaused,
    ]);

  await brake.resume(ending.map((each) => each.cluster)).catch((error: unknown) => {
    throw awsError(error, 'resume, and the brake is still on');
  });
  await sleep(PAUSE_DELAY_MS);
  // The hub's objects act on other clusters, and were held back with them.
  const affected = settings.clusters
    .map(({ name }) => name)
    .filter((name) => (name === settings.hub || isPaused(ending, name)) && !isPaused(left, name));
  const when = (await rouse(deployment, affected)) ? 'now' : `within ${FALLBACK_PERIOD_MS / 1000} s`;
  print(options, left, [
    `Resumed changes to ${ending.map(subjectOf).join(', ')} of ${title}. What was held back is queued ${when}.`,
    ...stillPaused,
  ]);
}

async function openBrake(
  options: BrakeOptions,
): Promise<{ deployment: OpenDeployment; brake: FleetPause; pauses: Pause[] }> {
  const deployment = await openDeployment(options);
  const brake = new FleetPause(deployment.sqs, deployment.settings.name);
  const pauses = await brake.read().catch((error: unknown) => {
    throw awsError(error, 'read the brake, and nothing was changed');
  });
  return { deployment, brake, pauses };
}

/** Whether every object was woken. If not, nothing is lost: each one that was held back has a timer. */
async function rouse(deployment: OpenDeployment, clusters: string[]): Promise<boolean> {
  const { functionsOf } = await import('../../deployment/functions.ts');
  return functionsOf(deployment, ROUSE_MS)
    .ask<'rouse'>('sweep', { outrigger: 'rouse', clusters })
    .then((answers) => Object.values(answers).every((answer) => 'value' in answer && answer.value))
    .catch(() => false);
}

function subjectOf({ cluster }: Pause): string {
  return cluster === undefined ? 'all clusters' : oneLine(cluster);
}

function print({ json }: BrakeOptions, pauses: readonly Pause[], lines: string[]): void {
  const entries = pauses
    .toSorted((a, b) => compareText(a.cluster ?? '', b.cluster ?? ''))
    .map(({ cluster = null, since }) => ({ cluster, since }));
  console.log(json ? JSON.stringify(entries, null, 2) : lines.join('\n'));
}

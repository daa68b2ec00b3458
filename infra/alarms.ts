// What a deployment pages for, as plain data. docs/operations/on-call/runbook.md has a section for each kind.
import { periodMs } from '../lib/core/settings.ts';
import type { DeployedCluster, Deployment } from '../lib/deploy/deployment.ts';
import { partName } from '../lib/deploy/names.ts';
import { type FunctionSpec, MAX_RECEIVE_COUNT, visibilitySeconds, WEBHOOK } from '../lib/deploy/topology.ts';
import { functionSeries, ownSeries, queueSeries, type Series } from './series.ts';

export interface AlarmSpec {
  /** Its heading in the runbook. */
  kind: string;
  /** The reconciler, function or cluster that it watches. */
  subject: string;
  /** What is wrong, and what to do first. */
  advice: string;
  /** Several are added up. */
  series: Series[];
  /** It goes off when `times` periods within `minutes` reach `threshold`; or, on `silence`, when all lack a value. */
  when: { minutes: number; times: number; threshold: number } | { minutes: number; silence: true };
}

export const PERIOD_MINUTES = 5;

/** For metrics to arrive, and for a period's edges. */
const SLACK = 10;
/** The longest that a sweep delays a wake, and that a failing object backs off: one hop of the timer queue. */
const HOP = 15;

/** Goes off at once, and stays for `minutes`, which must outlast the gap between two sightings. */
const seenWithin = (minutes: number): AlarmSpec['when'] => ({ minutes: minutes + SLACK, times: 1, threshold: 1 });
/** Lets a single blip pass. */
const REPEATED: AlarmSpec['when'] = { minutes: 15, times: 2, threshold: 1 };
const lasting = (minutes: number, threshold: number): AlarmSpec['when'] => ({
  minutes,
  times: minutes / PERIOD_MINUTES,
  threshold,
});

/** All but those of single clusters. */
export function sharedAlarms(deployment: Deployment): AlarmSpec[] {
  return [
    ...deployment.functions.flatMap((spec) => [
      ...queueAlarms(deployment, spec),
      ...(spec.reconciler ? objectAlarms(deployment, spec.reconciler) : []),
      ...functionAlarms(
        deployment,
        spec.name,
        spec.trigger.type === 'queue' ? REPEATED : seenWithin(minutesIn(spec.trigger.everyMs) ?? 0),
      ),
    ]),
    ...sweepAlarms(deployment),
    ...(deployment.webhook ? webhookAlarms(deployment) : []),
  ];
}

export function clusterAlarms({ name, settings }: Deployment, { name: cluster, events }: DeployedCluster): AlarmSpec[] {
  const doctor = `Run: outrigger doctor --stack ${name} --cluster ${cluster}`;
  const unreachable: AlarmSpec = {
    kind: 'unreachable',
    subject: cluster,
    advice: `The functions cannot reach ${cluster}, or it refuses them. Its changes wait, and none is lost. ${doctor}`,
    series: [ownSeries(name, 'Unreachable', { cluster })],
    when: REPEATED,
  };
  const sweep = minutesIn(periodMs(settings.sweepEvery));
  // A forwarder beats every minute. With admission alone, each sweep causes one beat.
  const minutes = { forwarder: SLACK, webhook: SLACK, admission: sweep && 2 * sweep + SLACK, none: undefined }[events];
  if (!minutes) return [unreachable];
  const sender = events === 'admission' ? 'admission webhook' : 'forwarder';
  const silent: AlarmSpec = {
    kind: 'silent',
    subject: cluster,
    advice: `No heartbeat has come from the ${sender} of ${cluster}, so its changes wait for the sweep. ${doctor}`,
    series: [ownSeries(name, 'Heartbeats', { cluster })],
    when: { minutes, silence: true },
  };
  return [unreachable, silent];
}

function queueAlarms({ name, alarms, modules }: Deployment, spec: FunctionSpec): AlarmSpec[] {
  const { reconciler, trigger } = spec;
  if (trigger.type !== 'queue') return [];
  const { queue, deadLetters } = trigger.lane;
  const subject = reconciler ?? 'timers';
  const visibility = visibilitySeconds(spec);
  const maxAge = Math.max(HOP * 60, 2 * visibility) + (reconciler ? 0 : HOP * 60);
  const perPeriod = alarms.reconcilesPerMinute * PERIOD_MINUTES;
  return [
    {
      kind: 'dead-letters',
      subject,
      advice: `Letters wait in ${deadLetters}. Read why, mend it, and redrive. Run: outrigger dlq list --stack ${name}`,
      // A listing holds letters invisible.
      series: ['Visible', 'NotVisible'].map((state) => queueSeries(deadLetters, `ApproximateNumberOfMessages${state}`)),
      // A redrive empties the queue until its letters fail again. One that crashes its function is away the longest.
      when: seenWithin((MAX_RECEIVE_COUNT * visibility) / 60),
    },
    {
      kind: 'backlog',
      subject,
      advice: `A message has waited over ${maxAge / 60} minutes in ${queue}. Look for errors and throttles of ${partName(name, spec.name)}, then raise concurrency.`,
      series: [queueSeries(queue, 'ApproximateAgeOfOldestMessage')],
      when: lasting(10, maxAge),
    },
    {
      // This stands in for Lambda's loop detection. It outlasts a sweep, which is a burst of one hop.
      kind: 'runaway',
      subject,
      advice: `${queue} has been busier than alarms.reconcilesPerMinute for half an hour, as in a loop. Find the busiest object in the logs. To stop all changes, run: outrigger pause --stack ${name}`,
      series: [
        reconciler
          ? ownSeries(name, 'ReconcileDuration', { reconciler }, 'SampleCount')
          : queueSeries(queue, 'NumberOfMessagesReceived', 'Sum'),
      ],
      when: lasting(2 * HOP, reconciler ? perPeriod : perPeriod * modules.length),
    },
  ];
}

/** A state is counted only when its object is reconciled, so each alarm is held until the next reconcile is due. */
function objectAlarms({ name, settings }: Deployment, reconciler: string): AlarmSpec[] {
  const sweep = minutesIn(periodMs(settings.sweepEvery));
  const untilSwept = sweep ? sweep + HOP : 60;
  const untilRetried = Math.max(HOP, Math.min(minutesIn(periodMs(settings.redriveEvery)) ?? Infinity, untilSwept));
  const alarm = (kind: string, series: Series, minutes: number, trouble: string): AlarmSpec => ({
    kind,
    subject: reconciler,
    advice: `An object of the reconciler ${reconciler} ${trouble} The log of ${partName(name, `reconcile-${reconciler}`)} names it, and kubectl describe says why.`,
    series: [series],
    when: seenWithin(minutes),
  });
  const by = { reconciler };
  return [
    alarm(
      'failed-for-good',
      ownSeries(name, 'FailedForGood', by),
      untilSwept,
      'has failed in a way that no retry fixes. Correct its spec. Deleting it would also delete what it has deployed.',
    ),
    alarm(
      'overdue',
      ownSeries(name, 'Overdue', by),
      PERIOD_MINUTES,
      'is not ready past its time-out. Mend what it waits for, or roll it back.',
    ),
    alarm(
      'stuck-deletion',
      ownSeries(name, 'StuckDeletions', by),
      untilRetried,
      'cannot finish being deleted. Mend what stops its clean-up.',
    ),
    alarm('alert', ownSeries(name, 'Alerts', by), untilRetried, 'asks for a person. Act on its warning.'),
    {
      kind: 'paused',
      subject: reconciler,
      advice: `The brake has held back ${reconciler} for an hour. If nobody needs it on, run: outrigger resume --stack ${name}`,
      series: [ownSeries(name, 'Reconciles', { ...by, outcome: 'braked' })],
      when: lasting(60, 1),
    },
  ];
}

function functionAlarms({ name }: Deployment, part: string, whenErrors: AlarmSpec['when']): AlarmSpec[] {
  const functionName = partName(name, part);
  return [
    {
      kind: 'errors',
      subject: part,
      advice: `${functionName} crashes or times out. Read the log group /aws/lambda/${functionName}, and roll back if a deploy began it.`,
      series: [functionSeries(functionName, 'Errors')],
      when: whenErrors,
    },
    {
      kind: 'throttles',
      subject: part,
      advice:
        part === WEBHOOK.name
          ? `${functionName} is at its cap. Raise webhook.concurrency, unless the callers are not yours.`
          : `Lambda refuses to start ${functionName}. Raise the account's concurrency quota, or find what uses it up.`,
      series: [functionSeries(functionName, 'Throttles')],
      when: REPEATED,
    },
  ];
}

function sweepAlarms({ name, settings }: Deployment): AlarmSpec[] {
  const every = minutesIn(periodMs(settings.sweepEvery));
  if (!every) return [];
  const sweeps = (outcome: string): Series => ownSeries(name, 'Sweeps', { outcome });
  const log = `the log group /aws/lambda/${partName(name, 'sweep')}`;
  return [
    {
      kind: 'missed',
      subject: 'sweep',
      advice: `The sweep has not run, so nothing finds lost events. Check that its schedule is enabled, and read ${log}.`,
      series: [sweeps('complete'), sweeps('partial')],
      // A sweep reports when it ends, which may be a function's longest time after it began.
      when: { minutes: every + HOP + SLACK, silence: true },
    },
    {
      kind: 'incomplete',
      subject: 'sweep',
      advice: `Two sweeps have left objects out. Read which in ${log}. Run: outrigger doctor --stack ${name}`,
      series: [sweeps('partial')],
      when: { minutes: 2 * every + SLACK, times: 2, threshold: 1 },
    },
  ];
}

function webhookAlarms(deployment: Deployment): AlarmSpec[] {
  const functionName = partName(deployment.name, WEBHOOK.name);
  return [
    ...functionAlarms(deployment, WEBHOOK.name, REPEATED),
    {
      kind: 'unavailable',
      subject: WEBHOOK.name,
      advice: `${functionName} answers 5xx: it cannot reach SQS or Secrets Manager. Read the log group /aws/lambda/${functionName}.`,
      series: [functionSeries(functionName, 'Url5xxCount')],
      when: REPEATED,
    },
  ];
}

function minutesIn(ms: number | undefined): number | undefined {
  return ms && ms / 60_000;
}

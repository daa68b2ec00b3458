// Every IAM permission that a deployment grants, as plain data.
import { ConfigError } from '../lib/api/errors.ts';
import { looksUpObjects } from '../lib/core/outline.ts';
import { partsOf } from '../lib/core/rbac.ts';
import type { Deployment } from '../lib/deploy/deployment.ts';
import { alarmName, arnOf, partName, VERIFIED_ALARM, webhookSecretPrefix } from '../lib/deploy/names.ts';
import { type FunctionSpec, GATES, noticeQueueOf, WEBHOOK } from '../lib/deploy/topology.ts';
import { digestQueue, gatesQueue, noticeQueue, queuePairsOf, timerQueues, workQueues } from '../lib/queue/names.ts';

/** One statement that allows these actions on these resources. */
export interface AwsRight {
  actions: string[];
  resources: string[];
}

const SEND = ['sqs:SendMessage'];
const STATE = ['sqs:GetQueueAttributes'];
const CONSUME = ['sqs:ReceiveMessage', 'sqs:DeleteMessage', ...STATE];
/** A message move task runs with the caller's permissions, so they must include receiving. */
const MOVE = ['sqs:StartMessageMoveTask', 'sqs:ListMessageMoveTasks', ...CONSUME];
/** The fleet pause is stored in the tags of the timer queue. */
const READ_FLEET_PAUSE = ['sqs:ListQueueTags'];
/** For a queue in which functions keep records of their own, such as the latest reading of the fleet pause. */
const KEEP_RECORDS = [...SEND, 'sqs:ReceiveMessage', 'sqs:ChangeMessageVisibility', 'sqs:DeleteMessage'];

/** CloudWatch shows composite alarms only to a role that has these on every resource. */
export const READ_ALARMS: AwsRight = {
  actions: ['cloudwatch:DescribeAlarms', 'cloudwatch:DescribeAlarmHistory'],
  resources: ['*'],
};

/** A managed policy may have 6,144 characters. This leaves room for the JSON around the ARNs. */
const ARNS_PER_POLICY_CHARACTERS = 5700;
/** By default a role may have 10 managed policies. One is left for the user. */
const POLICY_LIMIT = 9;

/** The parts that have a function and call API servers. */
export function clusterParts({ modules, functions }: Deployment): string[] {
  const parts = partsOf(modules.map(({ reconciler }) => reconciler)).map(({ name }) => name);
  return parts.filter((part) => functions.some(({ name }) => name === part));
}

export function functionRights(
  deployment: Deployment,
  { name, reconciler, trigger, pauseCache }: FunctionSpec,
): AwsRight[] {
  const on = onQueues(deployment);
  const pairs = queuePairsOf(deployment.settings);
  const queues = pairs.map(({ queue }) => queue);
  const timers = timerQueues(deployment.name).queue;
  if (trigger.type === 'notices') return publisherRights(deployment);
  if (trigger.type === 'schedule') {
    if (trigger.drains) return digestRights(deployment);
    const deadLetters = pairs.map((pair) => pair.deadLetters);
    if (name === 'redrive') return [on(MOVE, deadLetters), on([...SEND, ...STATE], queues)];
    // The sweep normally sends only timers. It may send to the work queues too, because after
    // `resume` it requests reconciles at once.
    return [on(SEND, queues), ...(trigger.remainders ? [on([...SEND, ...CONSUME], [trigger.remainders])] : [])];
  }
  if (trigger.type === 'questions') {
    const replies = workQueues(deployment.name, GATES.askedBy).queue;
    return [on([...SEND, ...CONSUME], [trigger.queue]), on(SEND, [replies]), READ_ALARMS];
  }
  const { queue, deadLetters } = trigger.lane;
  // The relay reads the work queues' lengths in order to put off routine checks.
  if (!reconciler) return [on(CONSUME, [queue]), on(SEND, [...queues, deadLetters]), on(STATE, queues)];
  // A lookup requests reconciles of the objects that it finds.
  const outline = deployment.settings.reconcilers.find((each) => each.name === reconciler);
  const looksUp = outline && looksUpObjects(outline);
  const asksGates = reconciler === GATES.askedBy && deployment.settings.rolloutAlarms;
  return [
    on(CONSUME, [queue]),
    on(SEND, [timers, deadLetters, ...(looksUp ? [queue] : []), ...(asksGates ? [gatesQueue(deployment.name)] : [])]),
    ...(deployment.settings.notices ? [on(SEND, [noticeQueue(deployment.name)])] : []),
    on(READ_FLEET_PAUSE, [timers]),
    ...(pauseCache ? [on(KEEP_RECORDS, [pauseCache])] : []),
    ...(deployment.overrides[reconciler]?.iam ?? []),
  ];
}

function publisherRights(deployment: Deployment): AwsRight[] {
  const on = onQueues(deployment);
  const { eventBus = 'default', sns } = deployment.settings.notices ?? {};
  const bus = eventBus.startsWith('arn:') ? eventBus : arnOf('events', deployment, `event-bus/${eventBus}`);
  return [
    on(CONSUME, [noticeQueue(deployment.name)]),
    ...(sns ? [on(SEND, [digestQueue(deployment.name)])] : []),
    // `doctor` has the function check that the bus exists.
    { actions: ['events:PutEvents', 'events:DescribeEventBus'], resources: [bus] },
  ];
}

function digestRights(deployment: Deployment): AwsRight[] {
  const topic = deployment.settings.notices?.sns?.topicArn;
  const key = deployment.notices?.sns?.kmsKeyArn;
  return [
    onQueues(deployment)(KEEP_RECORDS, [digestQueue(deployment.name)]),
    ...(topic ? [{ actions: ['sns:Publish'], resources: [topic] }] : []),
    ...(key ? [{ actions: ['kms:GenerateDataKey', 'kms:Decrypt'], resources: [key] }] : []),
  ];
}

export function webhookRights(deployment: Deployment): AwsRight[] {
  const queues = queuePairsOf(deployment.settings).map(({ queue }) => queue);
  const secrets = arnOf('secretsmanager', deployment, `secret:${webhookSecretPrefix(deployment.name)}*`);
  return [onQueues(deployment)(SEND, queues), { actions: ['secretsmanager:GetSecretValue'], resources: [secrets] }];
}

export function forwarderRights(deployment: Deployment): AwsRight[] {
  const queues = queuePairsOf(deployment.settings).flatMap(({ queue, reconciler }) => (reconciler ? [queue] : []));
  // It reads a queue's length in order to hold back a flood.
  return [onQueues(deployment)([...SEND, ...STATE], queues)];
}

/** For a function of the user's that calls `wake` for these reconcilers' objects. */
export function wakeRight(deployment: Deployment, reconcilers: readonly string[]): AwsRight {
  return onQueues(deployment)(
    SEND,
    reconcilers.map((name) => workQueues(deployment.name, name).queue),
  );
}

/**
 * For whoever is on call: what `dlq`, `wake`, `emit`, `pause`, `resume`, `doctor` and `verify` need. The permission
 * to read the stack is added by the construct, which knows the stack's id.
 */
export function operatorRights(deployment: Deployment): AwsRight[] {
  const on = onQueues(deployment);
  const { name, functions, webhook } = deployment;
  const parts = [...functions, ...(webhook ? [WEBHOOK] : [])].map((spec) => partName(name, spec.name));
  const noticeQueues = functions.flatMap((spec) => noticeQueueOf(spec) ?? []);
  return [
    // These are matched by a pattern, because a removed reconciler's dead-letter queue can be retained.
    on([...MOVE, 'sqs:CancelMessageMoveTask', 'sqs:ChangeMessageVisibility'], [`${name}-*_dead*`]),
    on(
      [...SEND, ...STATE],
      queuePairsOf(deployment.settings).map(({ queue }) => queue),
    ),
    ...(noticeQueues.length > 0 ? [on(STATE, noticeQueues)] : []),
    on([...READ_FLEET_PAUSE, 'sqs:TagQueue', 'sqs:UntagQueue'], [timerQueues(name).queue]),
    {
      actions: ['lambda:InvokeFunction'],
      resources: parts.map((part) => arnOf('lambda', deployment, `function:${part}`)),
    },
    {
      actions: ['cloudwatch:DescribeAlarms'],
      resources: [arnOf('cloudwatch', deployment, `alarm:${alarmName(name, VERIFIED_ALARM)}`)],
    },
  ];
}

/**
 * The permissions that the functions need to get each cluster's address and credentials. They are
 * split into several policies, because a large fleet's ARNs do not fit in one.
 */
export function clusterPolicies(deployment: Deployment): AwsRight[][] {
  const grants = deployment.clusters.flatMap(
    ({ eks, secret, describeRoleArn }): [action: string, resource: string][] => {
      if (describeRoleArn) return [['sts:AssumeRole', describeRoleArn]];
      if (eks) return eks.endpoint ? [] : [['eks:DescribeCluster', arnOf('eks', eks, `cluster/${eks.name}`)]];
      if (!secret) return [];
      // Secrets Manager adds six random characters to the end of a secret's ARN.
      const arn = secret.id.startsWith('arn:')
        ? secret.id
        : arnOf('secretsmanager', deployment, `secret:${secret.id}-??????`);
      return [
        ['secretsmanager:GetSecretValue', arn],
        ...(secret.kmsKeyArn ? [['kms:Decrypt', secret.kmsKeyArn] as [string, string]] : []),
      ];
    },
  );
  let characters = 0;
  // Clusters can share a secret or a key, which is then listed only once.
  const actionByResource = new Map(grants.map(([action, resource]) => [resource, action]));
  const policies = Map.groupBy(actionByResource, ([resource]) => {
    // In the policy, each ARN also takes two quotes and a comma.
    characters += resource.length + 3;
    return Math.floor(characters / ARNS_PER_POLICY_CHARACTERS);
  });
  if (policies.size > POLICY_LIMIT) {
    throw new ConfigError(
      `Stage ${deployment.stage}: its clusters' ARNs do not fit in ${POLICY_LIMIT} IAM policies. ` +
        'Give EKS clusters their endpoint and certificateAuthority, which need no IAM permission, or split the stage.',
    );
  }
  return [...policies.values()].map((members) =>
    [...Map.groupBy(members, ([, action]) => action)].map(([action, group]) => ({
      actions: [action],
      resources: group.map(([resource]) => resource),
    })),
  );
}

function onQueues(deployment: Deployment): (actions: string[], queues: string[]) => AwsRight {
  return (actions, queues) => ({ actions, resources: queues.map((queue) => arnOf('sqs', deployment, queue)) });
}

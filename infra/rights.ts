// Every AWS right that a deployment gives, as plain data.
import { ConfigError } from '../lib/api/errors.ts';
import { partsOf } from '../lib/core/rbac.ts';
import type { Deployment } from '../lib/deploy/deployment.ts';
import { arnOf, partName, webhookSecretPrefix } from '../lib/deploy/names.ts';
import { type FunctionSpec, WEBHOOK } from '../lib/deploy/topology.ts';
import { queuePairsOf, timerQueues } from '../lib/queue/names.ts';

export interface Right {
  actions: string[];
  resources: string[];
}

const SEND = ['sqs:SendMessage'];
const STATE = ['sqs:GetQueueAttributes'];
const CONSUME = ['sqs:ReceiveMessage', 'sqs:DeleteMessage', ...STATE];
/** SQS moves the letters with the caller's rights. */
const MOVE = ['sqs:StartMessageMoveTask', 'sqs:ListMessageMoveTasks', ...CONSUME];
/** The brake is kept in the timer queue's tags. */
const READ_BRAKE = ['sqs:ListQueueTags'];

/** A managed policy holds 6,144 characters. The rest is for what surrounds the ARNs. */
const ARNS_PER_POLICY_CHARACTERS = 5700;
/** A role takes 10 by default. One is left for the user. */
const POLICY_LIMIT = 9;

/** The parts that have a function and call API servers. */
export function clusterParts({ modules, functions }: Deployment): string[] {
  const parts = partsOf(modules.map(({ reconciler }) => reconciler)).map(({ name }) => name);
  return parts.filter((part) => functions.some(({ name }) => name === part));
}

export function functionRights(deployment: Deployment, { name, reconciler, trigger }: FunctionSpec): Right[] {
  const on = onQueues(deployment);
  const lanes = queuePairsOf(deployment.settings);
  const queues = lanes.map(({ queue }) => queue);
  const timers = timerQueues(deployment.name).queue;
  if (trigger.type === 'schedule') {
    const deadLetters = lanes.map((lane) => lane.deadLetters);
    // The sweep sets timers, but after `resume` it wakes objects at once.
    return name === 'redrive' ? [on(MOVE, deadLetters), on([...SEND, ...STATE], queues)] : [on(SEND, queues)];
  }
  const { queue, deadLetters } = trigger.lane;
  if (!reconciler) return [on(CONSUME, [queue]), on(SEND, [...queues, deadLetters])];
  return [
    on(CONSUME, [queue]),
    on(SEND, [timers, deadLetters]),
    on(READ_BRAKE, [timers]),
    ...(deployment.overrides[reconciler]?.iam ?? []),
  ];
}

export function webhookRights(deployment: Deployment): Right[] {
  const queues = queuePairsOf(deployment.settings).map(({ queue }) => queue);
  const secrets = arnOf('secretsmanager', deployment, `secret:${webhookSecretPrefix(deployment.name)}*`);
  return [onQueues(deployment)(SEND, queues), { actions: ['secretsmanager:GetSecretValue'], resources: [secrets] }];
}

export function forwarderRights(deployment: Deployment): Right[] {
  const queues = queuePairsOf(deployment.settings).flatMap(({ queue, reconciler }) => (reconciler ? [queue] : []));
  return [onQueues(deployment)(SEND, queues)];
}

/** For whoever is on call: all that `dlq`, `wake`, `pause`, `resume` and `doctor` need, but the stack itself. */
export function operatorRights(deployment: Deployment): Right[] {
  const on = onQueues(deployment);
  const { name, functions, webhook } = deployment;
  const parts = [...functions, ...(webhook ? [WEBHOOK] : [])].map((spec) => partName(name, spec.name));
  return [
    // By pattern, since a removed reconciler's dead-letter queue is kept.
    on([...MOVE, 'sqs:CancelMessageMoveTask', 'sqs:ChangeMessageVisibility'], [`${name}-*_dead*`]),
    on(
      [...SEND, ...STATE],
      queuePairsOf(deployment.settings).map(({ queue }) => queue),
    ),
    on([...READ_BRAKE, 'sqs:TagQueue', 'sqs:UntagQueue'], [timerQueues(name).queue]),
    {
      actions: ['lambda:InvokeFunction'],
      resources: parts.map((part) => arnOf('lambda', deployment, `function:${part}`)),
    },
  ];
}

/** What it takes to reach the clusters, cut into policies: a large fleet's ARNs do not fit in one. */
export function clusterPolicies(deployment: Deployment): Right[][] {
  const grants = deployment.clusters.flatMap(({ eks, secret }): [action: string, resource: string][] => {
    if (eks) return eks.endpoint ? [] : [['eks:DescribeCluster', arnOf('eks', eks, `cluster/${eks.name}`)]];
    if (!secret) return [];
    // Secrets Manager ends an ARN with six characters of its own.
    const arn = secret.id.startsWith('arn:')
      ? secret.id
      : arnOf('secretsmanager', deployment, `secret:${secret.id}-??????`);
    return [
      ['secretsmanager:GetSecretValue', arn],
      ...(secret.kmsKeyArn ? [['kms:Decrypt', secret.kmsKeyArn] as [string, string]] : []),
    ];
  });
  let characters = 0;
  const policies = Map.groupBy(new Map(grants.map(([action, resource]) => [resource, action])), ([resource]) => {
    characters += resource.length + 3;
    return Math.floor(characters / ARNS_PER_POLICY_CHARACTERS);
  });
  if (policies.size > POLICY_LIMIT) {
    throw new ConfigError(
      `Stage ${deployment.stage}: its clusters' ARNs do not fit in ${POLICY_LIMIT} IAM policies. ` +
        'Give EKS clusters their endpoint and certificateAuthority, which takes no right, or split the stage.',
    );
  }
  return [...policies.values()].map((members) =>
    [...Map.groupBy(members, ([, action]) => action)].map(([action, group]) => ({
      actions: [action],
      resources: group.map(([resource]) => resource),
    })),
  );
}

function onQueues(deployment: Deployment): (actions: string[], queues: string[]) => Right {
  return (actions, queues) => ({ actions, resources: queues.map((queue) => arnOf('sqs', deployment, queue)) });
}

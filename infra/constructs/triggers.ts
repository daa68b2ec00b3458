import { Duration, Stack } from 'aws-cdk-lib';
import { Rule, RuleTargetInput, Schedule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import type { Trigger } from '../../lib/deploy/topology.ts';
import { BATCH_LIMIT } from '../../lib/queue/sqs.ts';
import type { Part } from './part.ts';
import type { Queues } from './queues.ts';

export function addTrigger(part: Part, trigger: Trigger, queues: Queues): void {
  if (trigger.type === 'queue') {
    const mapping = part.function.addEventSourceMapping('Queue', {
      eventSourceArn: queues.named(trigger.lane.queue).queueArn,
      batchSize: BATCH_LIMIT,
      reportBatchItemFailures: true,
      maxConcurrency: trigger.maxConcurrency,
    });
    // The function names the queues that it sends to by URL, which CloudFormation does not see.
    mapping.node.addDependency(queues);
  } else if (trigger.everyMs !== undefined) {
    const schedule = Schedule.rate(Duration.minutes(trigger.everyMs / 60_000));
    new Rule(part, 'Schedule', { schedule, targets: [new LambdaFunction(part.function)] });
  }
}

/**
 * Wakes every object once the stack has settled, so that a changed list of clusters takes effect at once. Unlike a
 * custom resource, this comes after every function is updated, follows a rollback too, and cannot fail a deploy.
 */
export function sweepAfterDeploys(sweep: Part): void {
  new Rule(sweep, 'AfterDeploy', {
    eventPattern: {
      source: ['aws.cloudformation'],
      detailType: ['CloudFormation Stack Status Change'],
      detail: {
        'stack-id': [Stack.of(sweep).stackId],
        'status-details': {
          status: ['CREATE_COMPLETE', 'UPDATE_COMPLETE', 'UPDATE_ROLLBACK_COMPLETE', 'IMPORT_COMPLETE'],
        },
      },
    },
    targets: [new LambdaFunction(sweep.function, { event: RuleTargetInput.fromObject({ spread: '30s' }) })],
  });
}

import { CfnRule } from 'aws-cdk-lib/aws-events';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { arnOf } from '../../lib/deploy/names.ts';
import { eventRulesOf } from '../../lib/deploy/topology.ts';
import { eventMessageFor } from '../../lib/queue/message.ts';
import { timerQueues } from '../../lib/queue/names.ts';
import type { Queues } from './queues.ts';

/** The input transformer's variable for the whole event. It must not be in quotes. */
const WHOLE_EVENT = '<aws.events.event.json>';

/**
 * A rule for each entry in the reconcilers' `awsEvents`. The rules send to the timer queue, and the
 * relay passes their events on. They cannot send to a work queue: EventBridge needs content-based
 * deduplication on a FIFO target, and its dead-letter queue must be a standard queue.
 */
export function addEventRules(scope: Construct, deployment: Deployment, queues: Queues): void {
  const rules = eventRulesOf(deployment.settings);
  if (rules.length === 0) return;
  const { queue, deadLetters } = timerQueues(deployment.name);
  const ruleArns = rules.map(({ name, eventBus }) =>
    arnOf('events', deployment, eventBus === 'default' ? `rule/${name}` : `rule/${eventBus}/${name}`),
  );
  // The rules share one statement, since a queue's policy may have only 20.
  for (const target of [queues.named(queue), queues.named(deadLetters)]) {
    target.addToResourcePolicy(
      new PolicyStatement({
        principals: [new ServicePrincipal('events.amazonaws.com')],
        actions: ['sqs:SendMessage'],
        resources: [target.queueArn],
        conditions: { ArnEquals: { 'aws:SourceArn': ruleArns } },
      }),
    );
  }

  const parent = new Construct(scope, 'EventRules');
  for (const { name, reconciler, id, pattern, eventBus } of rules) {
    const message = JSON.stringify({ ...eventMessageFor(reconciler, id, { source: '' }), event: WHOLE_EVENT });
    const rule = new CfnRule(parent, `${reconciler}-${id}`, {
      name,
      description: `Wakes the objects of the reconciler ${reconciler}`,
      eventBusName: eventBus,
      eventPattern: pattern,
      targets: [
        {
          id: 'timers',
          arn: queues.named(queue).queueArn,
          inputTransformer: { inputTemplate: message.replace(`"${WHOLE_EVENT}"`, WHOLE_EVENT) },
          deadLetterConfig: { arn: queues.named(deadLetters).queueArn },
        },
      ],
    });
    // EventBridge does not retry a send that a queue's policy refuses, so the policies come first.
    rule.node.addDependency(queues);
  }
}

import { Stack } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { OutriggerMember } from './member.ts';
import { Outrigger } from './outrigger.ts';

/**
 * Adds a stage's stacks to an app: `NAME-STAGE`, and `NAME-STAGE-member-CLUSTER` for each EKS cluster.
 * With the context `memberAccount`, as in `cdk deploy -c memberAccount=ID`, only that account's member stacks
 * are added, so that one command deploys them all with that account's credentials.
 * @example
 * const app = new App();
 * for (const deployment of await loadConfig()) addStacks(app, deployment);
 */
export function addStacks(app: Construct, deployment: Deployment): Outrigger {
  const { name, account, region } = deployment;
  const main = new Stack(app, name, {
    env: { account, region },
    description: `Outrigger: the queues, functions and alarms of ${name}`,
  });
  const outrigger = new Outrigger(main, 'Outrigger', { deployment });
  const memberAccount = app.node.tryGetContext('memberAccount');
  for (const { name: cluster, eks } of deployment.clusters) {
    if (!eks || (memberAccount !== undefined && eks.account !== String(memberAccount))) continue;
    const member = new Stack(app, `${name}-member-${cluster}`, {
      env: { account: eks.account, region: eks.region },
      description: `Outrigger: admits ${name} to the cluster ${cluster}`,
    });
    new OutriggerMember(member, 'Member', { deployment, cluster });
    member.addStackDependency(main, 'An access entry needs its role to exist.');
  }
  return outrigger;
}

import { CfnOutput, Stack } from 'aws-cdk-lib';
import { ManagedPolicy, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { FunctionUrlAuthType, type Function as LambdaFunction, RecursiveLoop } from 'aws-cdk-lib/aws-lambda';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { ConfigError } from '../../lib/api/errors.ts';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { OUTPUTS, partName, SETTINGS_METADATA } from '../../lib/deploy/names.ts';
import { WEBHOOK } from '../../lib/deploy/topology.ts';
import { sharedAlarms } from '../alarms.ts';
import { clusterParts, clusterPolicies, functionRights, operatorRights, type Right, webhookRights } from '../rights.ts';
import { addAlarm, addAlarmTopic } from './alarm.ts';
import { buildAssets } from './assets.ts';
import { Clusters } from './clusters.ts';
import { addDashboard } from './dashboard.ts';
import { addTrigger, explainWildcards, Part, sweepAfterDeploys } from './function.ts';
import { Queues } from './queues.ts';
import { requirePlace } from './stack-env.ts';

export interface OutriggerProps {
  /** From `loadConfig` or `loadDeployment`. */
  deployment: Deployment;
  /** For a VPC that the same app makes, whose ids the config cannot know. @default the stage's */
  vpc?: { subnetIds: string[]; securityGroupIds: string[] };
}

/**
 * One stage's queues, functions, alarms and dashboard. A stack holds one, in the stage's account and region.
 * @example
 * const deployment = await loadDeployment({ stage: 'prod' });
 * const stack = new Stack(app, deployment.name, { env: { account: deployment.account, region: deployment.region } });
 * const outrigger = new Outrigger(stack, 'Outrigger', { deployment });
 * bucket.grantReadWrite(outrigger.functionOf('site'));
 */
export class Outrigger extends Construct {
  /** Gets every alarm, and every recovery. */
  readonly alarmTopic: ITopic;
  /** Attach it to the role of whoever is on call. */
  readonly operatorPolicy: ManagedPolicy;
  /** Undefined unless the stage has `webhook`. */
  readonly webhookUrl: string | undefined;
  readonly #reconcilers = new Map<string, LambdaFunction>();

  constructor(scope: Construct, id: string, { deployment, vpc = deployment.vpc }: OutriggerProps) {
    super(scope, id);
    requirePlace(this, `the stage ${deployment.stage}`, deployment);
    if (Stack.of(this).templateOptions.metadata?.[SETTINGS_METADATA]) {
      throw new ConfigError(`The stack ${Stack.of(this).node.path} has an Outrigger already. Give each its own stack.`);
    }
    using assets = buildAssets(deployment);
    this.#addFunctions({ ...deployment, vpc }, assets.path);
    this.webhookUrl = this.#addWebhook(deployment, assets.path);

    this.alarmTopic = addAlarmTopic(this, deployment);
    const alarms = sharedAlarms(deployment);
    const watching = new Construct(this, 'Alarms');
    for (const spec of alarms) addAlarm(watching, deployment, spec);
    addDashboard(watching, deployment, alarms);
    for (const sender of [watching, new Clusters(this, 'Clusters', deployment)]) {
      for (const child of sender.node.children) child.node.addDependency(this.alarmTopic);
    }

    this.operatorPolicy = this.#addOperatorPolicy(deployment);
    this.#describe(deployment);
  }

  /** A reconciler's function, to grant it rights or give it variables. */
  functionOf(reconciler: string): LambdaFunction {
    const found = this.#reconcilers.get(reconciler);
    if (found) return found;
    throw new ConfigError(
      `There is no reconciler "${reconciler}". Name one of: ${[...this.#reconcilers.keys()].join(', ')}.`,
    );
  }

  #addFunctions(deployment: Deployment, assets: string): void {
    const queues = new Queues(this, 'Queues', deployment);
    const policies = clusterPolicies(deployment).map((rights, index) =>
      this.#addPolicy(`ClusterAccess${index}`, rights),
    );
    const reaching = clusterParts(deployment);
    for (const spec of deployment.functions) {
      const { environment, iam = [] } = (spec.reconciler && deployment.overrides[spec.reconciler]) || {};
      const part = new Part(this, {
        deployment,
        spec,
        assets,
        environment,
        rights: functionRights(deployment, spec),
        reach: reaching.includes(spec.name) ? { policies, vpc: deployment.vpc } : undefined,
        // A retry is a chain of invocations, which Lambda would cut at about the 16th. The runaway alarm watches instead.
        recursiveLoop: spec.trigger.type === 'queue' ? RecursiveLoop.ALLOW : undefined,
      });
      explainWildcards(part, iam, `The config asks for it, in overrides.${spec.reconciler}.iam.`);
      addTrigger(part, spec.trigger, queues);
      if (spec.reconciler) this.#reconcilers.set(spec.reconciler, part.function);
      if (spec.name === 'sweep') sweepAfterDeploys(part);
    }
  }

  #addWebhook(deployment: Deployment, assets: string): string | undefined {
    if (!deployment.webhook) return undefined;
    const rights = webhookRights(deployment);
    const reservedConcurrentExecutions = deployment.webhook.concurrency;
    const part = new Part(this, { deployment, spec: WEBHOOK, assets, rights, reservedConcurrentExecutions });
    explainWildcards(
      part,
      rights,
      "Only the webhook's own secrets have this prefix, and a fleet's do not fit in a list.",
    );
    // API servers and Git hosts cannot sign for IAM. The function checks each cluster's own credential.
    return part.function.addFunctionUrl({ authType: FunctionUrlAuthType.NONE }).url;
  }

  #addOperatorPolicy(deployment: Deployment): ManagedPolicy {
    const rights = operatorRights(deployment);
    const stack = {
      actions: ['cloudformation:DescribeStacks', 'cloudformation:GetTemplateSummary'],
      resources: [Stack.of(this).stackId],
    };
    const policy = this.#addPolicy('OperatorPolicy', [...rights, stack], partName(deployment.name, 'operator'));
    explainWildcards(policy, rights, "A removed reconciler's dead-letter queue is kept, and must stay readable.");
    return policy;
  }

  #addPolicy(id: string, rights: Right[], managedPolicyName?: string): ManagedPolicy {
    return new ManagedPolicy(this, id, {
      managedPolicyName,
      statements: rights.map((right) => new PolicyStatement(right)),
    });
  }

  /** Lets the commands work from the stack's name alone, even with every function down. */
  #describe({ name, settings }: Deployment): void {
    const stack = Stack.of(this);
    // Variables and certificates are left out, since a template holds 1 MB.
    const clusters = settings.clusters.map(({ access, ...cluster }) => ({
      ...cluster,
      variables: {},
      access: access && 'eks' in access ? { eks: { name: access.eks.name, region: access.eks.region } } : access,
    }));
    stack.addMetadata(SETTINGS_METADATA, JSON.stringify({ ...settings, clusters }));

    const outputs = {
      [OUTPUTS.name]: name,
      [OUTPUTS.queueBaseUrl]: settings.queueBaseUrl,
      [OUTPUTS.reconcilers]: [...this.#reconcilers.keys()].join(','),
      [OUTPUTS.alarmTopic]: this.alarmTopic.topicArn,
      [OUTPUTS.operatorPolicy]: this.operatorPolicy.managedPolicyArn,
      [OUTPUTS.webhookUrl]: this.webhookUrl,
    };
    for (const [key, value] of Object.entries(outputs)) if (value) new CfnOutput(this, key, { key, value });
  }
}

// The constructs. `Outrigger`, in this file, is a stage's main stack, and puts together the queues,
// functions, alarms, dashboard and per-cluster resources of the files beside it. `OutriggerMember`
// (`member.ts`) goes in the account of each EKS cluster, and `addStacks` (`stacks.ts`) makes both.
//
// A construct's id is part of its resources' logical ids. Changing one replaces the resource in
// every existing deployment.
import { Annotations, CfnOutput, Stack } from 'aws-cdk-lib';
import { Grant, type IGrantable, ManagedPolicy, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { FunctionUrlAuthType, Function as LambdaFunction, RecursiveLoop } from 'aws-cdk-lib/aws-lambda';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { ConfigError } from '../../lib/api/errors.ts';
import { mayLackFunctionUrls } from '../../lib/core/partition.ts';
import { VERSION } from '../../lib/core/version.ts';
import { capacityWarningOf } from '../../lib/deploy/capacity.ts';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { OUTPUTS, partName, RELEASE_METADATA, SETTINGS_METADATA } from '../../lib/deploy/names.ts';
import { GATES, WEBHOOK } from '../../lib/deploy/topology.ts';
import { QUEUES_VARIABLE, queuesVariableOf } from '../../lib/queue/names.ts';
import { sharedAlarms } from '../alarms.ts';
import {
  type AwsRight,
  clusterParts,
  clusterPolicies,
  functionRights,
  operatorRights,
  READ_ALARMS,
  wakeRight,
  webhookRights,
} from '../rights.ts';
import { addAlarms } from './alarm.ts';
import { addAlarmTopic } from './alarm-topic.ts';
import { buildAssets } from './assets.ts';
import { Clusters } from './clusters.ts';
import { addDashboard } from './dashboard.ts';
import { addEventRules } from './event-rules.ts';
import { addTrigger, DeployedFunction, explainWildcards, keepActive, sweepAfterDeploys } from './function.ts';
import { addNoticeTopic } from './notice-topic.ts';
import { Queues } from './queues.ts';
import { requireStackEnv } from './stack-env.ts';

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
  /** Gets the notices that the config chooses. Undefined unless the stage has `notices.sns`. */
  readonly noticeTopic: ITopic | undefined;
  /** Attach it to the role of whoever is on call. */
  readonly operatorPolicy: ManagedPolicy;
  /** Undefined unless the stage has `webhook`. */
  readonly webhookUrl: string | undefined;
  readonly #reconcilers = new Map<string, LambdaFunction>();
  readonly #deployment: Deployment;

  constructor(scope: Construct, id: string, { deployment, vpc = deployment.vpc }: OutriggerProps) {
    super(scope, id);
    requireStackEnv(this, `the stage ${deployment.stage}`, deployment);
    if (Stack.of(this).templateOptions.metadata?.[SETTINGS_METADATA]) {
      throw new ConfigError(`The stack ${Stack.of(this).node.path} has an Outrigger already. Give each its own stack.`);
    }
    this.#deployment = deployment;
    const shortage = capacityWarningOf(deployment);
    if (shortage) Annotations.of(this).addWarningV2('outrigger:concurrency', shortage);
    using assets = buildAssets(deployment);
    this.#addFunctions({ ...deployment, vpc }, assets.path);
    this.webhookUrl = this.#addWebhook(deployment, assets.path);

    this.noticeTopic = addNoticeTopic(this, deployment);
    this.alarmTopic = addAlarmTopic(this, deployment);
    const alarms = sharedAlarms(deployment);
    const monitoring = new Construct(this, 'Alarms');
    const created = addAlarms(monitoring, deployment, alarms);
    addDashboard(monitoring, deployment, alarms);
    // The alarms name the topic by a plain ARN, so CloudFormation has to be told to create it first.
    for (const child of monitoring.node.children) child.node.addDependency(this.alarmTopic);
    // The clusters' alarms wait for the others, for CloudWatch's rate limit.
    for (const child of new Clusters(this, 'Clusters', deployment).node.children) {
      child.node.addDependency(this.alarmTopic, ...created);
    }

    this.operatorPolicy = this.#addOperatorPolicy(deployment);
    this.#addMetadataAndOutputs(deployment);
  }

  /** A reconciler's function, to grant it rights or give it variables. */
  functionOf(reconciler: string): LambdaFunction {
    const found = this.#reconcilers.get(reconciler);
    if (found) return found;
    throw new ConfigError(
      `There is no reconciler "${reconciler}". Name one of: ${[...this.#reconcilers.keys()].join(', ')}.`,
    );
  }

  /**
   * Lets a function, or any other principal in this account, request reconciles of these reconcilers'
   * objects. A function also gets the environment variable that `wake` from `outrigger-k8s/wake` reads.
   * @example outrigger.grantWake(notifier, 'site');
   */
  grantWake(grantee: IGrantable, reconciler: string, ...others: string[]): Grant {
    const reconcilers = [reconciler, ...others];
    // This throws for a name that is not a reconciler's.
    for (const name of reconcilers) this.functionOf(name);
    if (grantee instanceof LambdaFunction) {
      grantee.addEnvironment(QUEUES_VARIABLE, queuesVariableOf(this.#deployment.settings));
    }
    const { actions, resources } = wakeRight(this.#deployment, reconcilers);
    return Grant.addToPrincipal({ grantee, actions, resourceArns: resources });
  }

  #addFunctions(deployment: Deployment, assets: string): void {
    const queues = new Queues(this, 'Queues', deployment);
    addEventRules(this, deployment, queues);
    const policies = clusterPolicies(deployment).map((rights, index) =>
      this.#addPolicy(`ClusterAccess${index}`, rights),
    );
    const callingClusters = clusterParts(deployment);
    for (const spec of deployment.functions) {
      const { environment, iam = [] } = (spec.reconciler && deployment.overrides[spec.reconciler]) || {};
      const part = new DeployedFunction(this, {
        deployment,
        spec,
        assets,
        environment,
        rights: functionRights(deployment, spec),
        clusterAccess: callingClusters.includes(spec.name) ? { policies, vpc: deployment.vpc } : undefined,
        // Retries form a chain of invocations through SQS, which Lambda's loop detection would stop
        // at about the 16th. The `runaway` alarm watches for real loops instead. The readings for one
        // question about alarms form a chain too, which ends at a set time.
        recursiveLoop: spec.trigger.type === 'schedule' ? undefined : RecursiveLoop.ALLOW,
      });
      explainWildcards(part, iam, `The config asks for it, in overrides.${spec.reconciler}.iam.`);
      if (spec.name === GATES.name)
        explainWildcards(
          part,
          [READ_ALARMS],
          'CloudWatch requires it for composite alarms. The function checks the names.',
        );
      addTrigger(part, spec.trigger, queues);
      if (spec.reconciler) this.#reconcilers.set(spec.reconciler, part.function);
      if (spec.name === 'sweep') sweepAfterDeploys(part);
      if (deployment.vpc && callingClusters.includes(spec.name)) keepActive(part);
    }
  }

  #addWebhook(deployment: Deployment, assets: string): string | undefined {
    if (!deployment.webhook) return undefined;
    const rights = webhookRights(deployment);
    const reservedConcurrentExecutions = deployment.settings.webhook?.unreserved
      ? undefined
      : deployment.webhook.concurrency;
    if (mayLackFunctionUrls(deployment.region)) {
      Annotations.of(this).addWarningV2(
        'outrigger:function-url',
        `AWS has listed ${deployment.region} as having no Lambda Function URLs, which the webhook needs. ` +
          'If the deploy fails on AWS::Lambda::Url, remove webhook from the stage, or move the stage to another region.',
      );
    }
    const part = new DeployedFunction(this, {
      deployment,
      spec: WEBHOOK,
      assets,
      rights,
      reservedConcurrentExecutions,
    });
    explainWildcards(
      part,
      rights,
      "Only the webhook's own secrets have this prefix, and a fleet's do not fit in a list.",
    );
    // API servers and Git hosts cannot sign requests for IAM, so the URL is open, and the function
    // checks each cluster's token itself.
    return part.function.addFunctionUrl({ authType: FunctionUrlAuthType.NONE }).url;
  }

  #addOperatorPolicy(deployment: Deployment): ManagedPolicy {
    const rights = operatorRights(deployment);
    const stack = {
      actions: ['cloudformation:DescribeStacks', 'cloudformation:GetTemplateSummary'],
      resources: [Stack.of(this).stackId],
    };
    const policy = this.#addPolicy('OperatorPolicy', [...rights, stack], partName(deployment.name, 'operator'));
    explainWildcards(policy, rights, "A removed reconciler's dead-letter queue can be kept, and must stay readable.");
    return policy;
  }

  #addPolicy(id: string, rights: AwsRight[], managedPolicyName?: string): ManagedPolicy {
    return new ManagedPolicy(this, id, {
      managedPolicyName,
      statements: rights.map((right) => new PolicyStatement(right)),
    });
  }

  /**
   * Records the settings in the template, so that the commands need only the stack's name, and work
   * even while every function is down.
   */
  #addMetadataAndOutputs({ name, settings }: Deployment): void {
    const stack = Stack.of(this);
    // Variables and certificates are left out, because a template may have only 1 MB.
    const clusters = settings.clusters.map(({ access, ...cluster }) => ({
      ...cluster,
      variables: {},
      access: access && 'eks' in access ? { eks: { name: access.eks.name, region: access.eks.region } } : access,
    }));
    stack.addMetadata(SETTINGS_METADATA, JSON.stringify({ ...settings, clusters }));
    stack.addMetadata(RELEASE_METADATA, VERSION);

    const outputs = {
      [OUTPUTS.name]: name,
      [OUTPUTS.queueBaseUrl]: settings.queueBaseUrl,
      [OUTPUTS.reconcilers]: [...this.#reconcilers.keys()].join(','),
      [OUTPUTS.alarmTopic]: this.alarmTopic.topicArn,
      [OUTPUTS.operatorPolicy]: this.operatorPolicy.managedPolicyArn,
      [OUTPUTS.webhookUrl]: this.webhookUrl,
      [OUTPUTS.noticeTopic]: this.noticeTopic?.topicArn,
    };
    for (const [key, value] of Object.entries(outputs)) if (value) new CfnOutput(this, key, { key, value });
  }
}

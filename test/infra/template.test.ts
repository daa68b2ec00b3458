import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { GetQueueAttributesCommand } from '@aws-sdk/client-sqs';
import { Stack } from 'aws-cdk-lib';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { addStacks, Outrigger, OutriggerMember } from '../../infra/index.ts';
import { settingsSchema } from '../../lib/core/settings.ts';
import { createQueues, EmbeddedSqs } from '../../lib/local/aws/embedded-sqs.ts';
import { allows, plannedStatements } from '../support/cluster/rights.ts';
import { ACCOUNT, configOf, deploymentOf, REGION, synthesise } from './synthesis.ts';

const OTHER = '222222222222';
const ISSUER = 'oidc.eks.us-east-1.amazonaws.com/id/ABC';
const KEY = `arn:aws:kms:${REGION}:${ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab`;
const vpc = { subnetIds: ['subnet-0123456789abcdef0'], securityGroupIds: ['sg-0123456789abcdef0'] };
const far = { account: OTHER, region: 'us-east-1', endpoint: 'https://far.example.com', certificateAuthority: 'Y2E=' };
const config = configOf(
  {
    clusters: [
      { name: 'hub', eks: { name: 'Main' }, variables: { domain: 'example.com' } },
      { name: 'far', eks: { ...far, identity: 'irsa', oidcIssuer: `https://${ISSUER}` } },
      { name: 'near', eks: { account: OTHER } },
      { name: 'bare', eks: {}, events: 'admission' },
      { name: 'edge', secret: { id: 'kube/edge', kmsKeyArn: KEY } },
      { name: 'mute', secret: { id: 'kube/mute' }, events: 'none' },
    ],
    vpc,
    webhook: { concurrency: 7 },
    alarms: { emails: ['on-call@example.com'], urls: ['https://pager.example.com/in'] },
  },
  {
    reconcilers: ['test/fixtures/probe.ts'],
    logRetentionDays: 90,
    retainDeadLetters: true,
    overrides: {
      probe: {
        concurrency: 9,
        timeout: '2m',
        memoryMb: 1024,
        environment: { ZONE: 'example.com' },
        iam: [{ actions: ['s3:GetObject'], resources: ['arn:aws:s3:::sites/*'] }],
      },
    },
  },
);

const queue = (name) => `arn:aws:sqs:${REGION}:${ACCOUNT}:outrigger-test-${name}`;
const may = (part, action, resource) => allows(out.statementsOf(`outrigger-test-${part}`), action, resource);
const policyOf = (name) =>
  out.all('SQS::QueuePolicy').find(({ Queues }) => Queues[0] === queue(name)).PolicyDocument.Statement;

let out;
// It throws on any finding, so every option is under CDK's validator and cdk-nag.
beforeAll(async () => {
  out = await synthesise(config, { checked: true });
});
afterAll(() => out?.[Symbol.dispose]());

describe('queues', () => {
  it("gives each reconciler a high-throughput FIFO queue with a visibility time-out beyond its function's, and a dead-letter queue", () => {
    const fifo = { FifoQueue: true, DeduplicationScope: 'messageGroup', FifoThroughputLimit: 'perMessageGroupId' };
    const kept = { MessageRetentionPeriod: 1_209_600, SqsManagedSseEnabled: true };
    const pair = (name, end, VisibilityTimeout, kind) => [
      { QueueName: `outrigger-test-${name}_dead${end}`, ...kept, ...kind },
      {
        QueueName: `outrigger-test-${name}${end}`,
        ...kept,
        ...kind,
        VisibilityTimeout,
        RedrivePolicy: { deadLetterTargetArn: queue(`${name}_dead${end}`), maxReceiveCount: 5 },
      },
    ];
    expect(out.all('SQS::Queue')).toEqual([
      ...pair('work', '.fifo', 360, fifo),
      ...pair('probe', '.fifo', 720, fifo),
      ...pair('timers', '', 360, {}),
      { QueueName: 'outrigger-test-sweep', ...kept, MessageRetentionPeriod: 3600, VisibilityTimeout: 5400 },
      { QueueName: 'outrigger-test-pause', ...kept, VisibilityTimeout: 0 },
    ]);
  });

  it('has the settings that the embedded stack gives its own', async () => {
    await using server = new EmbeddedSqs();
    await server.listen();
    const sqs = server.connect();
    await createQueues(sqs, out.deployment.functions);
    for (const { QueueName, SqsManagedSseEnabled: _, RedrivePolicy, ...attributes } of out.all('SQS::Queue')) {
      const command = new GetQueueAttributesCommand({ QueueUrl: sqs.url(QueueName), AttributeNames: ['All'] });
      const { Attributes } = await sqs.client.send(command);
      for (const [name, value] of Object.entries(attributes)) expect(Attributes[name], name).toBe(String(value));
      const own = Attributes.RedrivePolicy?.replace('us-east-1:000000000000', `${REGION}:${ACCOUNT}`);
      expect(own && JSON.parse(own)).toEqual(RedrivePolicy);
    }
  });

  it('refuses every call without TLS', () => {
    for (const { QueueName } of out.all('SQS::Queue')) {
      expect(policyOf(QueueName.replace('outrigger-test-', ''))[0]).toMatchObject({
        Effect: 'Deny',
        Action: 'sqs:*',
        Principal: { AWS: '*' },
        Condition: { Bool: { 'aws:SecureTransport': 'false' } },
      });
    }
  });

  it('with retainDeadLetters keeps dead-letter queues and their policies, and nothing else', () => {
    const kept = out.resources.filter(({ DeletionPolicy = 'Delete' }) => DeletionPolicy !== 'Delete');
    expect(kept.map(({ Properties }) => Properties.QueueName ?? Properties.Queues[0])).toEqual(
      ['work_dead.fifo', 'probe_dead.fifo', 'timers_dead'].flatMap((name) => [`outrigger-test-${name}`, queue(name)]),
    );
    expect(new Set(kept.map(({ DeletionPolicy }) => DeletionPolicy))).toEqual(new Set(['RetainExceptOnCreate']));
  });

  it("lets other accounts' forwarders send to the work queues and read their lengths, and do nothing else", () => {
    const allowed = out
      .all('SQS::QueuePolicy')
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement.filter(({ Effect }) => Effect === 'Allow'));
    expect(allowed).toEqual(
      ['work.fifo', 'probe.fifo'].map((name) => ({
        Effect: 'Allow',
        Action: ['sqs:SendMessage', 'sqs:GetQueueAttributes'],
        Resource: queue(name),
        Principal: { AWS: '*' },
        Condition: {
          StringEquals: { 'aws:PrincipalAccount': [OTHER] },
          ArnLike: { 'aws:PrincipalArn': 'arn:aws:iam::*:role/outrigger-test-forwarder-*' },
        },
      })),
    );
  });
});

describe('functions', () => {
  const parts = ['reconcile-work', 'reconcile-probe', 'relay', 'sweep', 'redrive', 'webhook'];
  const having = (property) => parts.filter((part) => out.function(part)[property]);

  it('runs each on Arm and Node 24, with a role and a log of its own that expires', () => {
    expect(out.all('Lambda::Function')).toEqual(
      parts.map((part) =>
        expect.objectContaining({
          FunctionName: `outrigger-test-${part}`,
          Role: `outrigger-test-${part}`,
          LoggingConfig: { LogGroup: `/aws/lambda/outrigger-test-${part}` },
          Runtime: 'nodejs24.x',
          Architectures: ['arm64'],
        }),
      ),
    );
    expect(out.all('Logs::LogGroup').map(({ RetentionInDays }) => RetentionInDays)).toEqual(parts.map(() => 90));
  });

  it('takes partial batch responses, at a bounded concurrency', () => {
    expect(out.all('Lambda::EventSourceMapping').slice(0, 3)).toEqual(
      [
        ['reconcile-work', 'work.fifo', 4],
        ['reconcile-probe', 'probe.fifo', 9],
        ['relay', 'timers', 4],
      ].map(([part, name, MaximumConcurrency]) => ({
        FunctionName: `outrigger-test-${part}`,
        EventSourceArn: queue(name),
        BatchSize: 10,
        FunctionResponseTypes: ['ReportBatchItemFailures'],
        ScalingConfig: { MaximumConcurrency },
      })),
    );
  });

  it('gives the sweep a whole core, and its own remainders one at a time', () => {
    expect(out.function('sweep')).toMatchObject({ MemorySize: 1769, Timeout: 900 });
    expect(out.all('Lambda::EventSourceMapping').slice(3)).toMatchObject([
      { FunctionName: 'outrigger-test-sweep', EventSourceArn: queue('sweep'), BatchSize: 1 },
    ]);
  });

  it('invokes each function in the VPC daily, so that Lambda keeps it active', () => {
    const daily = out.all('Events::Rule').filter(({ ScheduleExpression }) => ScheduleExpression === 'rate(1 day)');
    expect(daily.flatMap(({ Targets }) => Targets)).toMatchObject(
      having('VpcConfig').map((part) => ({ Arn: `outrigger-test-${part}`, Input: '{"outrigger":"describe"}' })),
    );
  });

  it.each([
    [10, undefined],
    [11, true],
  ])('has two reconcilers at a concurrency of %i share their reads of the pause: %s', async (concurrency, shared) => {
    const { settings } = await deploymentOf(configOf({ concurrency }, { builtIns: ['work', 'operation'] }));
    expect(settings.sharePauseReads).toBe(shared);
    expect(settings.concurrencyOf).toEqual({ work: concurrency, operation: concurrency });
  });

  it('turns loop detection off where retries chain, and watches each of those for a runaway', () => {
    expect(parts.filter((part) => out.function(part).RecursiveLoop === 'Allow')).toEqual(parts.slice(0, 3));
    for (const subject of ['work', 'probe', 'timers']) expect(out.alarm(`${subject}/runaway`)).toBeDefined();
  });

  it('sizes a reconciler as its override says', () => {
    expect(out.function('reconcile-probe')).toMatchObject({
      Timeout: 120,
      MemorySize: 1024,
      Environment: { Variables: { ZONE: 'example.com' } },
    });
    expect(out.function('reconcile-work')).toMatchObject({ Timeout: 60, MemorySize: 512 });
  });

  it('puts only those that call clusters in the VPC, and keeps the network rights from their code', () => {
    expect(having('VpcConfig')).toEqual(['reconcile-work', 'reconcile-probe', 'sweep']);
    expect(out.function('sweep').VpcConfig).toEqual({
      SubnetIds: vpc.subnetIds,
      SecurityGroupIds: vpc.securityGroupIds,
    });
    const [allow, deny] = out.statementsOf('outrigger-test-sweep').filter(({ Resource }) => Resource === '*');
    expect(allow.Action).toContain('ec2:CreateNetworkInterface');
    expect(deny).toMatchObject({
      Effect: 'Deny',
      Action: allow.Action,
      Condition: {
        ArnEquals: { 'lambda:SourceFunctionArn': expect.stringMatching(/:function:outrigger-test-sweep$/) },
      },
    });
  });

  it('schedules the sweep and the redrive, and sweeps when a deploy or its rollback ends', () => {
    const others = /1 day|aws.cloudwatch/;
    expect(out.all('Events::Rule').filter((rule) => !others.test(JSON.stringify(rule)))).toMatchObject([
      { ScheduleExpression: 'rate(1 hour)', Targets: [{ Arn: 'outrigger-test-sweep' }] },
      {
        EventPattern: {
          source: ['aws.cloudformation'],
          'detail-type': ['CloudFormation Stack Status Change'],
          detail: {
            'stack-id': ['AWS::StackId'],
            'status-details': {
              status: expect.arrayContaining(['CREATE_COMPLETE', 'UPDATE_COMPLETE', 'UPDATE_ROLLBACK_COMPLETE']),
            },
          },
        },
        Targets: [{ Arn: 'outrigger-test-sweep', Input: '{"spread":"30s"}' }],
      },
      { ScheduleExpression: 'rate(15 minutes)', Targets: [{ Arn: 'outrigger-test-redrive' }] },
    ]);
  });

  it('ships the settings beside the code', () => {
    for (const part of parts) {
      const { Code, Environment } = out.function(part);
      const file = Environment.Variables.OUTRIGGER_SETTINGS.replace(
        '/var/task',
        `asset.${Code.S3Key.replace('.zip', '')}`,
      );
      expect(JSON.parse(readFileSync(join(out.directory, file), 'utf8'))).toEqual(out.deployment.settings);
    }
  });

  it('serves the webhook at a URL with a concurrency limit, and makes a secret for the hub and for each cluster that calls it', () => {
    expect(out.all('Lambda::Url')).toEqual([{ AuthType: 'NONE', TargetFunctionArn: 'outrigger-test-webhook' }]);
    expect(having('ReservedConcurrentExecutions')).toEqual(['webhook']);
    expect(out.function('webhook').ReservedConcurrentExecutions).toBe(7);
    const secrets = out.all('SecretsManager::Secret');
    expect(secrets.map(({ Name }) => Name).sort()).toEqual(
      ['bare', 'edge', 'hub'].map((name) => `outrigger-test/webhook/${name}`),
    );
    expect(secrets[0].GenerateSecretString).toEqual({ PasswordLength: 48, ExcludePunctuation: true });
  });
});

describe('rights', () => {
  const secret = (name) => `arn:aws:secretsmanager:${REGION}:${ACCOUNT}:secret:${name}-a1B2c3`;
  it.each([
    ['reconcile-probe', 's3:GetObject', 'arn:aws:s3:::sites/a', true],
    ['reconcile-work', 's3:GetObject', 'arn:aws:s3:::sites/a', false],
    ['reconcile-work', 'kms:Decrypt', KEY, true],
    ['reconcile-work', 'sqs:SendMessage', queue('probe.fifo'), false],
    ['reconcile-work', 'sqs:ReceiveMessage', queue('work_dead.fifo'), false],
    ['reconcile-work', 'sqs:UntagQueue', queue('timers'), false],
    ['reconcile-work', 'secretsmanager:GetSecretValue', secret('kube/edge'), true],
    ['reconcile-work', 'secretsmanager:GetSecretValue', secret('kube/edge-2'), false],
    ['reconcile-work', 'secretsmanager:GetSecretValue', secret('outrigger-test/webhook/edge'), false],
    ['webhook', 'secretsmanager:GetSecretValue', secret('kube/edge'), false],
    ['relay', 'secretsmanager:GetSecretValue', secret('kube/edge'), false],
    ['redrive', 'eks:DescribeCluster', `arn:aws:eks:${REGION}:${ACCOUNT}:cluster/Main`, false],
    ['sweep', 'sts:AssumeRole', `arn:aws:iam::${OTHER}:role/outrigger-test-describe-near`, true],
    ['sweep', 'sts:AssumeRole', `arn:aws:iam::${OTHER}:role/outrigger-test-forwarder-near`, false],
    ['sweep', 'sqs:SendMessage', queue('pause'), false],
    ['sweep', 'sqs:SendMessage', queue('work.fifo'), true],
    ['sweep', 'sqs:SendMessage', queue('work_dead.fifo'), false],
    ['forwarder-hub', 'sqs:SendMessage', queue('work.fifo'), true],
    ['forwarder-far', 'sqs:SendMessage', queue('probe.fifo'), true],
    ['forwarder-hub', 'sqs:SendMessage', queue('timers'), false],
    ['forwarder-hub', 'sqs:ReceiveMessage', queue('work.fifo'), false],
  ])('%s, %s on %s: %s', (part, action, resource, expected) => {
    expect(may(part, action, resource)).toBe(expected);
  });

  it('gives each role on the queues exactly the permissions that the end-to-end tests check calls against', () => {
    const onQueues = (statements) =>
      new Set(
        statements.flatMap(({ Action, Resource }) =>
          [Action]
            .flat()
            .flatMap((action) => (action.startsWith('sqs:') ? [Resource].flat() : []).map((arn) => `${action} ${arn}`)),
        ),
      );
    const operator = out.all('IAM::ManagedPolicy').find(({ ManagedPolicyName }) => ManagedPolicyName);
    const synthesised = {
      admin: operator.PolicyDocument.Statement,
      forwarder: out.statementsOf('outrigger-test-forwarder-hub'),
    };
    for (const part of ['admin', 'forwarder', 'webhook', ...out.deployment.functions.map(({ name }) => name)]) {
      expect(onQueues(synthesised[part] ?? out.statementsOf(`outrigger-test-${part}`)), part).toEqual(
        onQueues(plannedStatements(out.deployment, part)),
      );
    }
  });

  it("lets an operator handle a removed reconciler's dead letters, but not take from a live queue or read a secret", () => {
    const policy = out
      .all('IAM::ManagedPolicy')
      .find(({ ManagedPolicyName }) => ManagedPolicyName === 'outrigger-test-operator');
    const operator = (action, resource) => allows(policy.PolicyDocument.Statement, action, resource);
    expect(operator('sqs:DeleteMessage', queue('removed_dead.fifo'))).toBe(true);
    expect(operator('sqs:StartMessageMoveTask', queue('timers_dead'))).toBe(true);
    expect(operator('sqs:TagQueue', queue('timers'))).toBe(true);
    expect(operator('cloudformation:GetTemplateSummary', 'AWS::StackId')).toBe(true);
    expect(operator('sqs:DeleteMessage', queue('work.fifo'))).toBe(false);
    expect(operator('secretsmanager:GetSecretValue', secret('kube/edge'))).toBe(false);
  });

  it('lets CloudWatch publish to the encrypted topic, which tells each recipient', () => {
    const byCloudWatch = (statements) =>
      statements.find(({ Principal }) => Principal.Service === 'cloudwatch.amazonaws.com');
    expect(out.all('SNS::Topic')).toEqual([
      { TopicName: 'outrigger-test-alarms', KmsMasterKeyId: expect.stringContaining('AlarmKey') },
    ]);
    expect(byCloudWatch(out.all('KMS::Key')[0].KeyPolicy.Statement).Action).toEqual([
      'kms:Decrypt',
      'kms:GenerateDataKey*',
    ]);
    expect(byCloudWatch(out.all('SNS::TopicPolicy')[0].PolicyDocument.Statement)).toMatchObject({
      Action: 'sns:Publish',
      Condition: { StringEquals: { 'aws:SourceAccount': ACCOUNT } },
    });
    expect(out.all('SNS::Subscription')).toMatchObject([
      { Protocol: 'email', Endpoint: 'on-call@example.com' },
      { Protocol: 'https', Endpoint: 'https://pager.example.com/in' },
    ]);
  });
});

describe('a member', () => {
  const inMember = (cluster, type) =>
    out.resources
      .filter(({ stack, Type }) => stack === `outrigger-test-member-${cluster}` && Type === `AWS::${type}`)
      .map(({ Properties }) => Properties);

  it("is a stack in its cluster's own account and region, deployed after the functions", () => {
    const { artifacts } = JSON.parse(readFileSync(join(out.directory, 'manifest.json'), 'utf8'));
    expect(artifacts['outrigger-test-member-far']).toMatchObject({
      environment: `aws://${OTHER}/us-east-1`,
      dependencies: expect.arrayContaining(['outrigger-test']),
    });
    expect(artifacts['outrigger-test-member-edge']).toBeUndefined();
  });

  it('puts the role of each function that calls clusters in a group of its own, with no access policy', () => {
    expect(inMember('far', 'EKS::AccessEntry')).toEqual(
      ['sweep', 'reconcile-work', 'reconcile-probe'].map((part) => ({
        ClusterName: 'far',
        PrincipalArn: `arn:aws:iam::${ACCOUNT}:role/${out.function(part).Role}`,
        KubernetesGroups: [`outrigger-test-${part}`],
        Type: 'STANDARD',
      })),
    );
  });

  it("trusts only the forwarder's service account in that cluster, by Pod Identity or IRSA", () => {
    expect(inMember('hub', 'EKS::PodIdentityAssociation')).toEqual([
      {
        ClusterName: 'Main',
        Namespace: 'outrigger-system',
        ServiceAccount: 'outrigger-forwarder',
        RoleArn: 'outrigger-test-forwarder-hub',
      },
    ]);
    expect(inMember('hub', 'IAM::Role')[0].AssumeRolePolicyDocument.Statement).toEqual([
      {
        Effect: 'Allow',
        Action: ['sts:AssumeRole', 'sts:TagSession'],
        Principal: { Service: 'pods.eks.amazonaws.com' },
        Condition: {
          StringEquals: {
            'aws:RequestTag/eks-cluster-arn': `arn:aws:eks:${REGION}:${ACCOUNT}:cluster/Main`,
            'aws:RequestTag/kubernetes-namespace': 'outrigger-system',
            'aws:RequestTag/kubernetes-service-account': 'outrigger-forwarder',
          },
        },
      },
    ]);
    expect(inMember('far', 'EKS::PodIdentityAssociation')).toEqual([]);
    expect(inMember('far', 'IAM::Role')[0].AssumeRolePolicyDocument.Statement).toEqual([
      {
        Effect: 'Allow',
        Action: 'sts:AssumeRoleWithWebIdentity',
        Principal: { Federated: `arn:aws:iam::${OTHER}:oidc-provider/${ISSUER}` },
        Condition: {
          StringEquals: {
            [`${ISSUER}:sub`]: 'system:serviceaccount:outrigger-system:outrigger-forwarder',
            [`${ISSUER}:aud`]: 'sts.amazonaws.com',
          },
        },
      },
    ]);
  });

  it('lets only the functions describe a cluster in another account, unless the config has its endpoint', () => {
    const [role] = inMember('near', 'IAM::Role');
    const functions = inMember('near', 'EKS::AccessEntry').map(({ PrincipalArn }) => PrincipalArn);
    expect(role.AssumeRolePolicyDocument.Statement).toEqual([
      {
        Effect: 'Allow',
        Action: 'sts:AssumeRole',
        Principal: { AWS: `arn:aws:iam::${ACCOUNT}:root` },
        Condition: { ArnEquals: { 'aws:PrincipalArn': functions } },
      },
    ]);
    expect(out.statementsOf(role.RoleName)).toEqual([
      { Effect: 'Allow', Action: 'eks:DescribeCluster', Resource: `arn:aws:eks:${REGION}:${OTHER}:cluster/near` },
    ]);
    const roles = out.deployment.settings.clusters.flatMap(({ access }) => access.eks?.describeRoleArn ?? []);
    expect(roles).toEqual([`arn:aws:iam::${OTHER}:role/${role.RoleName}`]);
    expect(inMember('far', 'IAM::Role')).toHaveLength(1);
  });

  it('has no role where no forwarder runs', () => {
    expect(inMember('bare', 'IAM::Role')).toEqual([]);
    expect(inMember('bare', 'EKS::AccessEntry')).toHaveLength(3);
  });
});

it('describes itself to the commands, without variables or certificates', () => {
  const { Outputs, Metadata } = out.templates['outrigger-test'];
  expect(Outputs).toMatchObject({
    OutriggerName: { Value: 'outrigger-test' },
    OutriggerReconcilers: { Value: 'work,probe' },
    OutriggerQueueBaseUrl: { Value: `https://sqs.${REGION}.amazonaws.com/${ACCOUNT}` },
    OutriggerWebhookUrl: { Value: expect.stringContaining('FunctionUrl') },
  });
  const text = Metadata['Outrigger::Settings'];
  expect(settingsSchema.parse(JSON.parse(text)).clusters.map(({ name }) => name)).toEqual([
    'hub',
    'far',
    'near',
    'bare',
    'edge',
    'mute',
  ]);
  expect(text).not.toContain('example.com');
});

describe("in an app of the user's", () => {
  const env = { account: ACCOUNT, region: REGION };

  it('takes grants for a reconciler, and has no schedule, VPC or public URL that was not asked for', async () => {
    const build = (app, deployment) => {
      const stack = new Stack(app, 'Mine', { env });
      const outrigger = new Outrigger(stack, 'Controllers', { deployment });
      Bucket.fromBucketName(stack, 'Sites', 'sites').grantRead(outrigger.functionOf('work'));
      expect(() => outrigger.functionOf('site')).toThrow('There is no reconciler "site". Name one of: work.');
      expect(() => new Outrigger(stack, 'Second', { deployment })).toThrow('has an Outrigger already');
    };
    using mine = await synthesise(configOf({ sweepEvery: 'off', redriveEvery: 'off' }), { build });
    expect(allows(mine.statementsOf('outrigger-test-reconcile-work'), 's3:GetObject', 'arn:aws:s3:::sites/a')).toBe(
      true,
    );
    expect(mine.all('Events::Rule').map(({ ScheduleExpression }) => ScheduleExpression)).toEqual([
      undefined,
      undefined,
    ]);
    expect(mine.texts.Mine).not.toMatch(/VpcConfig|ec2:|Lambda::Url|SecretsManager|sweep\/missed/);
  });

  it("deploys in a new account, leaves nothing that blocks the next deploy, and can keep to one account's members", async () => {
    const clusters = [
      { name: 'hub', eks: {} },
      { name: 'far', eks: { account: OTHER } },
    ];
    const build = (app, deployment) => {
      app.node.setContext('memberAccount', OTHER);
      addStacks(app, deployment);
    };
    using plain = await synthesise(configOf({ clusters, region: 'eu-central-2', webhook: {} }), { build });
    expect(plain.function('webhook')).not.toHaveProperty('ReservedConcurrentExecutions');
    expect(plain.resources.filter(({ DeletionPolicy = 'Delete' }) => DeletionPolicy !== 'Delete')).toEqual([]);
    expect(Object.keys(plain.templates).filter((name) => name.includes('member'))).toEqual([
      'outrigger-test-member-far',
    ]);
    expect(readFileSync(join(plain.directory, 'outrigger-test.metadata.json'), 'utf8')).toContain(
      'no Lambda Function URLs',
    );
  });

  it('refuses a stack in the wrong place, and a cluster that is not on EKS', () => {
    const { deployment } = out;
    const stack = new Stack(undefined, 'Mine', { env });
    expect(() => new Outrigger(new Stack(), 'A', { deployment })).toThrow(
      `has no env, but the config puts the stage test in ${ACCOUNT}`,
    );
    expect(() => new OutriggerMember(stack, 'B', { deployment, cluster: 'far' })).toThrow(
      `env: { account: '${OTHER}', region: 'us-east-1' }`,
    );
    expect(() => new OutriggerMember(stack, 'C', { deployment, cluster: 'edge' })).toThrow('has no EKS cluster "edge"');
  });
});

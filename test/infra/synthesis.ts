import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { App, Validations } from 'aws-cdk-lib';
import { AwsSolutionsChecks } from 'cdk-nag';
import { vi } from 'vitest';
import { addStacks } from '../../infra/index.ts';
import { deploymentsOf } from '../../lib/deploy/config/file.ts';
import { root } from '../support/commands.ts';

export const ACCOUNT = '111111111111';
export const REGION = 'eu-west-1';

/** A config with Work and one stage, `test`. */
export const configOf = (stage = {}, shared = {}) => ({
  builtIns: ['work'],
  ...shared,
  stages: { test: { account: ACCOUNT, region: REGION, hub: 'hub', clusters: [{ name: 'hub', eks: {} }], ...stage } },
});

export async function deploymentOf(config) {
  const [deployment] = await deploymentsOf(config, join(root, 'outrigger.config.ts'));
  return deployment;
}

/** Synthesises a config's stacks into a temporary folder. With `checked`, under CDK's validator and cdk-nag. */
export async function synthesise(config, { checked = false, build = addStacks } = {}) {
  const deployment = await deploymentOf(config);
  const directory = mkdtempSync(join(tmpdir(), 'outrigger-synth-'));
  // The validator takes seconds, and runs unless told not to.
  vi.stubEnv('CDK_VALIDATION', String(checked));
  const context = { '@aws-cdk/core:validateAgainstDefaultRules': true };
  const app = new App({ outdir: directory, context });
  const remove = () => rmSync(directory, { recursive: true, force: true });
  try {
    if (checked) Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
    build(app, deployment);
    app.synth();
  } catch (error) {
    remove();
    throw error;
  } finally {
    vi.unstubAllEnvs();
  }
  return { deployment, ...assemblyIn(directory), [Symbol.dispose]: remove };
}

/** The templates in a cloud assembly, with references inside each replaced by what they will be. */
export function assemblyIn(directory) {
  const files = readdirSync(directory).filter((file) => file.endsWith('.template.json'));
  const texts = Object.fromEntries(
    files.map((file) => [file.replace('.template.json', ''), readFileSync(join(directory, file), 'utf8')]),
  );
  const templates = Object.fromEntries(
    Object.entries(texts).map(([stack, text]) => [stack, resolved(JSON.parse(text))]),
  );
  const resources = Object.entries(templates).flatMap(([stack, { Resources }]) =>
    Object.entries(Resources).map(([id, resource]) => ({ stack, id, ...resource })),
  );
  /** The properties of every resource of a type. */
  const all = (type) => resources.filter(({ Type }) => Type === `AWS::${type}`).map(({ Properties }) => Properties);
  return {
    directory,
    texts,
    templates,
    resources,
    all,
    alarm: (name) => all('CloudWatch::Alarm').find(({ AlarmName }) => AlarmName === `outrigger-test/${name}`),
    function: (part) => all('Lambda::Function').find(({ FunctionName }) => FunctionName === `outrigger-test-${part}`),
    /** Every statement that a role has, inline or managed. */
    statementsOf(roleName) {
      const { ManagedPolicyArns = [] } = all('IAM::Role').find(({ RoleName }) => RoleName === roleName);
      const managed = ManagedPolicyArns.map((arn) => resources.find(({ id }) => id === arn).Properties);
      const inline = all('IAM::Policy').filter(({ Roles }) => Roles.includes(roleName));
      return [...inline, ...managed].flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
    },
  };
}

function resolved(template) {
  const named = (id) => {
    const { QueueName, RoleName, FunctionName, LogGroupName, TopicName } = template.Resources[id]?.Properties ?? {};
    if (QueueName) return `arn:aws:sqs:${REGION}:${ACCOUNT}:${QueueName}`;
    return RoleName ?? FunctionName ?? LogGroupName ?? TopicName ?? (id === 'AWS::Partition' ? 'aws' : id);
  };
  return JSON.parse(JSON.stringify(template), (_, value) => {
    if (value?.Ref) return named(value.Ref);
    if (value?.['Fn::GetAtt']) return named(value['Fn::GetAtt'][0]);
    return value?.['Fn::Join'] ? value['Fn::Join'][1].join(value['Fn::Join'][0]) : value;
  });
}

/** The metrics that an alarm reads, as `{ Namespace, MetricName, Dimensions }`. */
export const metricsOf = (alarm) => alarm.Metrics?.flatMap(({ MetricStat }) => MetricStat?.Metric ?? []) ?? [alarm];

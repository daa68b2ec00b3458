import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Stack } from 'aws-cdk-lib';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { Outrigger } from '../../infra/index.ts';
import { messagesFor } from '../../lib/events/aws/rules.ts';
import { allows } from '../support/cluster/rights.ts';
import { root } from '../support/commands.ts';
import { ACCOUNT, configOf, REGION, synthesise } from './synthesis.ts';

const queue = (name) => `arn:aws:sqs:${REGION}:${ACCOUNT}:outrigger-test-${name}`;
const maySend = (part, to) => allows(out.statementsOf(`outrigger-test-${part}`), 'sqs:SendMessage', queue(to));

let out, outrigger, rule;
beforeAll(async () => {
  const build = (app, deployment) => {
    const stack = new Stack(app, 'Mine', { env: { account: ACCOUNT, region: REGION } });
    outrigger = new Outrigger(stack, 'Outrigger', { deployment });
    outrigger.grantWake(outrigger.functionOf('probe'), 'replicator');
  };
  const reconcilers = ['test/fixtures/replicator.ts', 'test/fixtures/probe.ts'];
  out = await synthesise(configOf({}, { builtIns: [], reconcilers }), { checked: true, build });
  rule = out.all('Events::Rule').find(({ Name }) => Name?.startsWith('outrigger-test-replicator-'));
});
afterAll(() => out?.[Symbol.dispose]());

it('has a rule that sends the very message that `outrigger emit` sends', () => {
  const event = { source: 'test', 'detail-type': 'Test', detail: { text: 'a "quoted" <word>' } };
  const [{ Arn, InputTransformer }] = rule.Targets;
  const body = InputTransformer.InputTemplate.replace('<aws.events.event.json>', JSON.stringify(event));
  expect([rule.EventPattern, Arn]).toEqual([{ source: ['test'] }, queue('timers')]);
  expect([JSON.parse(body)]).toEqual(messagesFor(out.deployment.settings.reconcilers, event));
});

it('lets that rule alone send to the timer queue and its dead-letter queue', () => {
  const forEventBridge = out
    .all('SQS::QueuePolicy')
    .flatMap(({ PolicyDocument }) =>
      PolicyDocument.Statement.filter(({ Principal }) => Principal.Service === 'events.amazonaws.com'),
    );
  const Condition = { ArnEquals: { 'aws:SourceArn': [`arn:aws:events:${REGION}:${ACCOUNT}:rule/${rule.Name}`] } };
  expect(forEventBridge).toMatchObject(['timers_dead', 'timers'].map((name) => ({ Resource: queue(name), Condition })));
  expect(rule.Targets[0].DeadLetterConfig).toEqual({ Arn: queue('timers_dead') });
});

it('alarms on an event that could not be dead-lettered either', () => {
  expect(out.alarm(`${rule.Name.replace('outrigger-test-', '')}/lost-events`)).toMatchObject({
    MetricName: 'InvocationsFailedToBeSentToDlq',
    Dimensions: [{ Name: 'RuleName', Value: rule.Name }],
  });
});

it('lets a function send to a work queue only if it has events, or was granted it', () => {
  expect(maySend('reconcile-replicator', 'replicator.fifo')).toBe(true);
  expect(maySend('reconcile-replicator', 'probe.fifo')).toBe(false);
  expect(maySend('reconcile-probe', 'probe.fifo')).toBe(false);
  expect(maySend('reconcile-probe', 'replicator.fifo')).toBe(true);
  expect(out.function('reconcile-probe').Environment.Variables.OUTRIGGER_QUEUES).toBe(
    `https://sqs.${REGION}.amazonaws.com/${ACCOUNT}/outrigger-test`,
  );
  expect(() => outrigger.grantWake(outrigger.functionOf('probe'), 'site')).toThrow('There is no reconciler "site"');
});

it("ships a function with a map that names the user's file, and without the schemas of templates", () => {
  const asset = join(out.directory, `asset.${out.function('reconcile-replicator').Code.S3Key.replace('.zip', '')}`);
  const { sources } = JSON.parse(readFileSync(join(asset, 'index.mjs.map'), 'utf8'));
  expect(sources).toContain('test/fixtures/replicator.ts');
  expect(sources.filter((source) => source.includes(root) || source.includes('templates/'))).toEqual([]);
});

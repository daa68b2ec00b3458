import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { TagQueueCommand } from '@aws-sdk/client-sqs';
import { expect, it } from 'vitest';
import { loadConfig } from '../../lib/deploy/config/file.ts';
import { signatureOf, tokenOf } from '../../lib/events/webhook/token.ts';
import { FleetPause } from '../../lib/queue/fleet-pause.ts';
import { decodeMessage } from '../../lib/queue/message.ts';
import reconciler from '../../lib/reconcilers/work/reconciler.ts';
import { loadSettings } from '../../lib/runtime/settings.ts';
import { startQueues } from '../support/aws/queues.ts';

const fixture = (name) => join(import.meta.dirname, '74a5ba8', name);
const read = (name) => JSON.parse(readFileSync(fixture(name), 'utf8'));
const { messages, pauseTags, webhook, exports } = read('formats.json');

it('reads released messages and dead letters without losing a field', () => {
  expect(messages.map((message) => decodeMessage(JSON.stringify(message)))).toEqual(messages);
});

it('derives the released webhook tokens and signature', () => {
  const { secret, tokens, seconds, body, signature } = webhook;
  expect(Object.keys(tokens).map((use) => tokenOf(secret, 'edge-1', use))).toEqual(Object.values(tokens));
  expect(signatureOf(tokens.forwarder, seconds, body)).toBe(signature);
});

it('honours released pause tags', async () => {
  await using queues = await startQueues([reconciler]);
  const { sqs } = queues;
  await sqs.client.send(new TagQueueCommand({ QueueUrl: sqs.url('test-timers'), Tags: pauseTags }));
  expect((await new FleetPause(sqs, 'test').read()).map(({ cluster }) => cluster)).toEqual([undefined, 'edge-1']);
});

it('reads the released settings file and config', async () => {
  expect(loadSettings(fixture('settings.json'))).toEqual(read('settings.json'));
  const deployments = await loadConfig(fixture('outrigger.config.ts'));
  expect(deployments.map(({ name }) => name)).toEqual(['outrigger-dev', 'outrigger-prod']);
});

it('exports every released name', { tags: ['slow'] }, async () => {
  const now = {
    'outrigger-k8s': await import('outrigger-k8s'),
    'outrigger-k8s/cdk': await import('outrigger-k8s/cdk'),
    'outrigger-k8s/testing': await import('outrigger-k8s/testing'),
    'outrigger-k8s/worker': await import('outrigger-k8s/worker'),
  };
  for (const [path, names] of Object.entries(exports))
    expect(Object.keys(now[path])).toEqual(expect.arrayContaining(names));
});

// Turns EventBridge events into reconcile requests for the objects that they match, in every cluster.
import type { SQSRecord } from 'aws-lambda';
import pMap from 'p-map';
import type { AwsEvent, AwsEventRule } from '../../api/aws-events.ts';
import type { Live } from '../../api/object.ts';
import { missedEventsKey } from '../../core/key.ts';
import { awsRuleIdOf } from '../../core/outline.ts';
import { type EventMessage, requestFor } from '../../queue/message.ts';
import { putOff, requestMatching, type Search } from './lookup.ts';

export interface ReceivedEvent {
  message: EventMessage;
  record: SQSRecord;
}

const CLUSTERS_AT_ONCE = 32;

/**
 * Handles the events of one batch together, so that an object which several match is requested once.
 *
 * Where the matching objects cannot be found now, the events are not kept. A single timer takes their
 * place, which has all the reconciler's objects in that cluster reconciled once it can be listed. So
 * an outage costs the same however many events arrive during it.
 */
export async function requestForEvents(
  search: Omit<Search, 'cluster' | 'record'>,
  received: readonly ReceivedEvent[],
): Promise<void> {
  const { environment, reconciler } = search;
  const rules = (reconciler.awsEvents ?? []) as readonly AwsEventRule<Live<unknown>>[];
  const tests = received.map(({ message }) => {
    const own = rules.filter((rule) => awsRuleIdOf(rule) === message.rule);
    const matches = (object: Live<unknown>): boolean =>
      own.some((rule) => !rule.matches || rule.matches(message.event as unknown as AwsEvent, object));
    return own.length > 0 ? matches : undefined;
  });
  // A deploy has changed the rule since, or EventBridge dead-lettered the event without naming one.
  const hasUnknownRule = rules.length > 0 && tests.includes(undefined);
  const known = tests.filter((test) => test !== undefined);
  // A FIFO group is in order, so a list that is new enough for the last event serves them all.
  const { record } = received.at(-1) as ReceivedEvent;

  const counts = await pMap(
    environment.clusters.values(),
    async (cluster) => {
      const here = { ...search, cluster, record };
      const missed = requestFor(missedEventsKey(reconciler.name, cluster.name), 'event');
      if (hasUnknownRule) await putOff(here, missed);
      if (known.length === 0) return 0;
      return requestMatching(here, missed, (object) => known.some((matches) => matches(object)));
    },
    { concurrency: CLUSTERS_AT_ONCE },
  );
  environment.telemetry.log({ reconciler: reconciler.name }).info('Received AWS events', {
    events: received.length,
    sources: [...new Set(received.map(({ message }) => message.event.source))].join(),
    woken: counts.reduce((sum, count) => sum + count, 0),
  });
}

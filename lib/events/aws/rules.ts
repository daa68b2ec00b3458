// What EventBridge does with the rules that `awsEvents` become: it refuses the invalid ones, and sends
// a message for each that an event matches.
import { randomUUID } from 'node:crypto';
import type { AwsEvent } from '../../api/aws-events.ts';
import { ConfigError } from '../../api/errors.ts';
import { isJsonObject } from '../../api/values/json.ts';
import type { ReconcilerOutline } from '../../core/outline.ts';
import { type EventMessage, eventMessageFor } from '../../queue/message.ts';
import { compilePattern, PatternError } from './pattern.ts';

/** The most that EventBridge's API takes. An account's quota is half of this until it is raised. */
const MAX_PATTERN_CHARACTERS = 4096;
const EVENT_FIELDS = ['source', 'detail-type', 'detail', 'resources', 'account', 'region', 'time', 'id', 'version'];

/** Throws a `ConfigError` for a rule that EventBridge would refuse, or that could never match. */
export function checkAwsEvents({ name, awsEvents = [] }: ReconcilerOutline): void {
  for (const [index, { pattern, eventBus }] of awsEvents.entries()) {
    const refuse = (problem: string): never => {
      throw new ConfigError(`In "${name}", awsEvents[${index}].${problem}`);
    };
    try {
      compilePattern(pattern);
    } catch (error) {
      if (error instanceof PatternError) refuse(error.message);
      throw error;
    }
    const known = [...EVENT_FIELDS, 'replay-name', '$or'];
    const unknown = Object.keys(pattern).find((field) => !known.includes(field.split('.')[0] ?? ''));
    if (unknown) refuse(`pattern has "${unknown}", which no event has. Use: ${EVENT_FIELDS.join(', ')}.`);
    if (JSON.stringify(pattern).length > MAX_PATTERN_CHARACTERS) {
      refuse(`pattern is longer than ${MAX_PATTERN_CHARACTERS} characters. Split it, or leave more to matches.`);
    }
    if (!/^[\w./-]{1,256}$/.test(eventBus)) refuse("eventBus must be a bus's name, and not its ARN.");
  }
}

/** An event in which all but `source` and `detail-type` may be left out. */
export type EventInput = Pick<AwsEvent, 'source' | 'detail-type'> & Partial<AwsEvent>;

/** Checks an event that a user has written, and adds the fields that EventBridge would. */
export function completeEvent(input: unknown, origin: { account: string; region: string; now: number }): AwsEvent {
  const { source, 'detail-type': detailType, detail = {} } = isJsonObject(input) ? input : {};
  if (![source, detailType].every((text) => typeof text === 'string' && text) || !isJsonObject(detail)) {
    throw new ConfigError(
      'This is not an EventBridge event. It must be like: {"source": "aws.ecr", "detail-type": "ECR Image Action", "detail": {}}',
    );
  }
  const { account, region, now } = origin;
  const time = new Date(now).toISOString().replace(/\.\d+/, '');
  const added = { version: '0', id: randomUUID(), account, region, time, resources: [] };
  return { ...added, ...(input as EventInput), detail };
}

/** One message for each rule on that bus that the event matches. */
export function messagesFor(
  outlines: readonly ReconcilerOutline[],
  event: AwsEvent,
  eventBus = 'default',
): (EventMessage & { reconciler: string })[] {
  return outlines.flatMap(({ name, awsEvents = [] }) => {
    const matching = awsEvents.filter((rule) => rule.eventBus === eventBus && compilePattern(rule.pattern)(event));
    return [...new Set(matching.map(({ id }) => id))].map((id) => eventMessageFor(name, id, event));
  });
}

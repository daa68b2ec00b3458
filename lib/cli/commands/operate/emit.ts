import type { AwsEvent } from '../../../api/aws-events.ts';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { counted, oneLine } from '../../../api/values/text.ts';
import { completeEvent, messagesFor } from '../../../events/aws/rules.ts';
import { readDocuments } from '../../../kube/yaml/read.ts';
import { awsError } from '../../../queue/aws-errors.ts';
import { Outbox, requireAccepted } from '../../../queue/outbox.ts';
import { type DeploymentOptions, type OpenDeployment, openDeployment } from '../../deployment/deployment.ts';
import { readInputFiles, warn } from '../../input/objects.ts';

export interface EmitOptions extends DeploymentOptions {
  filename: string[];
  eventBus: string;
  json?: boolean;
}

/** Well within the 1 MiB of an SQS message, with what is wrapped around the event. */
const MAX_EVENT_BYTES = 1_000_000;

/** Sends what EventBridge's rules would send for the events in some files. Nothing is sent if one is invalid. */
export async function emit(options: EmitOptions): Promise<void> {
  const deployment = await openDeployment(options);
  const { settings, sqs, title } = deployment;
  if (!settings.reconcilers.some(({ awsEvents }) => awsEvents?.length)) {
    throw new ConfigError(`No reconciler of ${title} has awsEvents. Add them to one, and it will get events.`);
  }
  const events = await readEvents(options.filename, deployment);
  const messages = events.map((event) => messagesFor(settings.reconcilers, event, options.eventBus));
  await requireAccepted(new Outbox(sqs, settings.name).emit(messages.flat())).catch((error: unknown) => {
    throw awsError(new Error(messageOf(error)), `send events to ${title}`);
  });

  const results = events.map(({ id, source, 'detail-type': detailType }, index) => {
    const reconcilers = [...new Set(messages[index]?.map(({ reconciler }) => reconciler))];
    return { id, source, detailType, reconcilers };
  });
  if (results.every(({ reconcilers }) => reconcilers.length === 0)) process.exitCode = 1;
  if (options.json) return console.log(JSON.stringify(results, null, 2));
  const describe = ({ source, detailType, reconcilers }: (typeof results)[number]): string =>
    `${oneLine(`${source} "${detailType}"`)}: ${reconcilers.length > 0 ? `sent to ${reconcilers.join(', ')}` : 'no pattern matches'}`;
  for (const [line, same] of Map.groupBy(results, describe)) {
    console.log(same.length > 1 ? `${line} (${counted(same.length, 'event')})` : line);
  }
}

async function readEvents(paths: string[], { settings, sqs }: OpenDeployment): Promise<AwsEvent[]> {
  const account = settings.queueBaseUrl.split('/').at(-1) ?? '';
  const origin = { account, region: await sqs.client.config.region(), now: Date.now() };
  const files = await readInputFiles({ filename: paths });
  const events = files
    .flatMap(({ name, content }) => [...readDocuments(name, content, warn)])
    .flatMap(({ value, where }) =>
      [value].flat().map((each) => {
        try {
          // An integer beyond 2^53 is read as a bigint, and a function would get it as a number.
          const text = JSON.stringify(each, (_, field) => (typeof field === 'bigint' ? Number(field) : field));
          if (Buffer.byteLength(text) > MAX_EVENT_BYTES) throw new Error('An event may have at most 1 MB.');
          return completeEvent(JSON.parse(text), origin);
        } catch (error) {
          throw new ConfigError(`${where}: ${messageOf(error)}`);
        }
      }),
    );
  if (events.length === 0) throw new ConfigError(`There is no event in ${files.map(({ name }) => name).join(', ')}.`);
  return events;
}

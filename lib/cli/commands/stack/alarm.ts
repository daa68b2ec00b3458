import { CloudWatchClient, DeleteAlarmsCommand, SetAlarmStateCommand } from '@aws-sdk/client-cloudwatch';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { oneLine } from '../../../api/values/text.ts';
import { LOOPBACK } from '../../../local/process/ports.ts';

/** It talks only to loopback, with keys of its own, so that it can never set or delete a real alarm. */
export async function alarm(name: string, state: 'ok' | 'firing' | 'missing'): Promise<void> {
  const { AWS_ENDPOINT_URL_CLOUDWATCH: endpoint = '' } = process.env;
  if (URL.parse(endpoint)?.hostname !== LOOPBACK)
    throw new ConfigError(
      'This is only for the embedded stack. Start `outrigger dev`, and source the env file that it prints.',
    );
  const credentials = { accessKeyId: 'outrigger-local', secretAccessKey: 'outrigger-local' };
  const client = new CloudWatchClient({
    endpoint,
    region: 'us-east-1',
    credentials,
    maxAttempts: 1,
    defaultsMode: 'standard',
  });
  const StateValue = state === 'ok' ? 'OK' : 'ALARM';
  await (state === 'missing'
    ? client.send(new DeleteAlarmsCommand({ AlarmNames: [name] }))
    : client.send(new SetAlarmStateCommand({ AlarmName: name, StateValue, StateReason: 'outrigger alarm' }))
  ).catch((error: unknown) => {
    throw new ConfigError(
      `The embedded stack does not answer: ${messageOf(error)}. Start \`outrigger dev\` again, and source its env file.`,
    );
  });
  console.log(oneLine(`The alarm ${name} is ${state}.`));
}

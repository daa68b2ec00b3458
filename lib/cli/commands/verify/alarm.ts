import { CloudWatchClient, DescribeAlarmsCommand } from '@aws-sdk/client-cloudwatch';
import { ConfigError } from '../../../api/errors.ts';
import { alarmName, VERIFIED_ALARM } from '../../../deploy/names.ts';
import { awsError } from '../../../queue/aws-errors.ts';
import type { OpenDeployment } from '../../deployment/deployment.ts';

const TIMEOUT_MS = 20_000;

/** The alarm on the dead letters of Works. */
export class DeadLetterAlarm {
  readonly name: string;
  readonly #client: CloudWatchClient;

  constructor({ settings, aws }: OpenDeployment) {
    this.name = alarmName(settings.name, VERIFIED_ALARM);
    this.#client = new CloudWatchClient({ ...aws });
  }

  /** Throws if the alarm is missing, or would tell nobody. */
  async isOn(): Promise<boolean> {
    const command = new DescribeAlarmsCommand({ AlarmNames: [this.name] });
    const { MetricAlarms: [alarm] = [] } = await this.#client
      .send(command, { abortSignal: AbortSignal.timeout(TIMEOUT_MS) })
      .catch((error: unknown) => {
        throw awsError(error, `read the alarm ${this.name}`);
      });
    if (!alarm)
      throw new ConfigError(`There is no alarm ${this.name}. Let the deploy finish, or look for drift in the stack.`);
    if (!alarm.ActionsEnabled) {
      throw new ConfigError(
        `The alarm ${this.name} would tell nobody. Run: aws cloudwatch enable-alarm-actions --alarm-names ${this.name}`,
      );
    }
    return alarm.StateValue === 'ALARM';
  }
}

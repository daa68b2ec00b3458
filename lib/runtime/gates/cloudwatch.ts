import {
  type AlarmType,
  CloudWatchClient,
  type CompositeAlarm,
  DescribeAlarmsCommand,
  type MetricAlarm,
  paginateDescribeAlarmHistory,
} from '@aws-sdk/client-cloudwatch';
import pMap from 'p-map';
import type { AlarmState } from '../../api/alarms.ts';
import { messageOf } from '../../api/errors.ts';
import { oneLine } from '../../api/values/text.ts';

/** Without this, both calls return only metric alarms. */
const AlarmTypes: AlarmType[] = ['MetricAlarm', 'CompositeAlarm'];
/** The most that either call returns at once, and the most names that `DescribeAlarms` takes. */
const MaxRecords = 100;

export class CloudWatchAlarms {
  readonly #client: CloudWatchClient;

  constructor(client: CloudWatchClient = new CloudWatchClient()) {
    this.#client = client;
  }

  /**
   * Makes one call, and one more for each quiet alarm that has changed state since that time, because
   * it may have fired between two readings. Never rejects: a failure makes an alarm unreadable.
   */
  async read(names: string[], since: Date, abortSignal: AbortSignal): Promise<AlarmState[]> {
    // An empty list would ask for every alarm in the account.
    if (names.length === 0) return [];
    const command = new DescribeAlarmsCommand({ AlarmNames: names, AlarmTypes, MaxRecords });
    const described = this.#client.send(command, { abortSignal });
    const stateOf = async (name: string): Promise<AlarmState> => {
      try {
        const { MetricAlarms = [], CompositeAlarms = [] } = await described;
        const alarm = [...MetricAlarms, ...CompositeAlarms].find(({ AlarmName }) => AlarmName === name);
        return alarm ? { name, ...(await this.#judge(alarm, since, abortSignal)) } : { name, state: 'Missing' };
      } catch (error) {
        return { name, state: 'Unreadable', error: oneLine(messageOf(error), 300) };
      }
    };
    return pMap(names, stateOf, { concurrency: 2 });
  }

  async #judge(
    { AlarmName, StateValue, StateTransitionedTimestamp, StateUpdatedTimestamp }: MetricAlarm | CompositeAlarm,
    since: Date,
    abortSignal: AbortSignal,
  ): Promise<Omit<AlarmState, 'name'>> {
    const changedAt = StateTransitionedTimestamp ?? StateUpdatedTimestamp;
    if (StateValue === 'ALARM') return { state: 'Firing', firedAt: changedAt?.toISOString() };
    if (changedAt && changedAt < since) return { state: 'Quiet' };
    const pages = paginateDescribeAlarmHistory(
      { client: this.#client, pageSize: MaxRecords },
      { AlarmName, AlarmTypes, HistoryItemType: 'StateUpdate', StartDate: since, ScanBy: 'TimestampDescending' },
      { abortSignal },
    );
    for await (const { AlarmHistoryItems = [] } of pages) {
      const fired = AlarmHistoryItems.find(
        ({ HistoryData = '{}' }) => JSON.parse(HistoryData).newState?.stateValue === 'ALARM',
      );
      if (fired) return { state: 'Quiet', firedAt: fired.Timestamp?.toISOString() };
    }
    return { state: 'Quiet' };
  }
}

import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { LOOPBACK } from '../process/ports.ts';

/** The fields of the calls that are served. Times are in seconds since 1970. */
interface CloudWatchInput {
  AlarmName?: string;
  AlarmNames?: string[];
  StateValue?: string;
  StartDate?: number;
}

/**
 * Stands in for CloudWatch's alarms on loopback, in its JSON protocol. It evaluates no metric: an
 * alarm has the state that it was last given, and `SetAlarmState` also creates one.
 */
export class EmbeddedCloudWatch implements Disposable {
  /** While true, every call is refused. */
  denied = false;
  /** Each alarm's changes of state, the latest first. */
  readonly #changes = new Map<string, { state: string; seconds: number }[]>();
  readonly #server = createServer(async (request, response) => {
    const [status, body] = await this.#answer(request).catch(() => refusal('SerializationException'));
    response.writeHead(status, { 'content-type': 'application/x-amz-json-1.0' }).end(JSON.stringify(body));
  });

  /** Resolves to the environment variable that points an AWS SDK here. */
  async listen(): Promise<{ AWS_ENDPOINT_URL_CLOUDWATCH: string }> {
    await once(this.#server.listen(0, LOOPBACK), 'listening');
    return { AWS_ENDPOINT_URL_CLOUDWATCH: `http://${LOOPBACK}:${(this.#server.address() as AddressInfo).port}` };
  }

  set(name: string, state: string, time: number = Date.now()): void {
    const earlier = this.#changes.get(name) ?? [];
    if (earlier[0]?.state !== state) this.#changes.set(name, [{ state, seconds: time / 1000 }, ...earlier]);
  }

  [Symbol.dispose](): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(request: IncomingMessage): Promise<[number, object]> {
    const {
      AlarmName = '',
      AlarmNames = [],
      StateValue = '',
      StartDate = 0,
    } = (await json(request)) as CloudWatchInput;
    if (this.denied) return refusal('AccessDenied');
    switch (String(request.headers['x-amz-target']).split('.').at(-1)) {
      case 'SetAlarmState':
        this.set(AlarmName, StateValue);
        return [200, {}];
      case 'DeleteAlarms':
        for (const name of AlarmNames) this.#changes.delete(name);
        return [200, {}];
      case 'DescribeAlarms': {
        const MetricAlarms = AlarmNames.flatMap((name) => {
          const [last] = this.#changes.get(name) ?? [];
          return last ? { AlarmName: name, StateValue: last.state, StateTransitionedTimestamp: last.seconds } : [];
        });
        return [200, { MetricAlarms }];
      }
      case 'DescribeAlarmHistory': {
        const AlarmHistoryItems = (this.#changes.get(AlarmName) ?? [])
          .filter(({ seconds }) => seconds >= StartDate)
          .map(({ state, seconds }) => ({
            AlarmName,
            Timestamp: seconds,
            HistoryData: JSON.stringify({ newState: { stateValue: state } }),
          }));
        return [200, { AlarmHistoryItems }];
      }
      default:
        return refusal('UnknownOperationException');
    }
  }
}

function refusal(type: string): [number, object] {
  return [400, { __type: type, message: `The embedded CloudWatch answered ${type}.` }];
}

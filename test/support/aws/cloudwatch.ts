import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { toleratingHangUps } from '../listener.ts';

/** Answers `DescribeAlarms` for one alarm, which is on while a queue holds messages. */
export async function startCloudWatch(sqs, AlarmName, queue) {
  const server = createServer(
    toleratingHangUps(async (request, response) => {
      const { AlarmNames } = await json(request);
      const { visible, inFlight } = await sqs.readState(queue);
      const alarm = { AlarmName, ActionsEnabled: true, StateValue: visible + inFlight > 0 ? 'ALARM' : 'OK' };
      response.end(JSON.stringify({ MetricAlarms: AlarmNames.includes(AlarmName) ? [alarm] : [] }));
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    env: { AWS_ENDPOINT_URL_CLOUDWATCH: `http://127.0.0.1:${server.address().port}` },
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

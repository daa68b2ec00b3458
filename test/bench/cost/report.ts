// Prints what each kind of event consumes, the bills that follow, and the needs of a very large fleet.
import { busyInvocations } from '../../../lib/deploy/capacity.ts';
import { startRig } from '../rig.ts';
import { format, startTable, verdict } from '../table.ts';
import { measureBatchedCheck } from './batches.ts';
import { estimateBill, FLEETS, lambdaMsOf } from './bill.ts';
import { measureUsage } from './usage.ts';

export async function reportBill() {
  const usage = await onOwnStack(measureUsage);
  const batched = await onOwnStack(measureBatchedCheck);
  usage.events['batched check'] = batched;

  const printEvent = startTable(
    'Event',
    'Invocations',
    'Milliseconds',
    'SQS sends',
    'SQS reads',
    'Timers left',
    'API requests',
    'Log bytes',
  );
  for (const [event, { invocations, ms, sends, reads, timers, apiRequests, logBytes }] of Object.entries(usage.events))
    printEvent(
      event,
      ...[invocations, ms, sends, reads, timers, apiRequests].map((value) => format(value, 2)),
      format(logBytes),
    );
  console.log(
    `\nA batch of checks holds ${batched.fills.map((fill) => format(fill, 1)).join(', then ')}. ${usage.metrics} custom metrics, and one a cluster.`,
  );

  const bills = await Promise.all(FLEETS.map((fleet) => estimateBill(fleet, usage)));
  const printBill = startTable('Dollars a month', ...Object.keys(bills[0]), 'Total', '');
  for (const [index, { title }] of FLEETS.entries()) {
    const parts = Object.values(bills[index]);
    const total = parts.reduce((sum, part) => sum + part);
    const target = title === '200 clusters' ? `at most 250: ${verdict(total <= 250)}` : '';
    printBill(title, ...[...parts, total].map((dollars) => format(dollars, 2)), target);
  }
  reportLargeFleet(usage);
}

/** Argo CD's largest published test, with each app as a Work of three objects in the hub. */
function reportLargeFleet({ events, workBytes }) {
  const [clusters, worksPerCluster] = [500, 100];
  const works = clusters * worksPerCluster;
  const checksPerSecond = works / 600;
  const busy = (checksPerSecond * lambdaMsOf(events['batched check'])) / 1000;
  const assumed = busyInvocations(clusters, { worksPerCluster, objectsPerWork: 3, checkInterval: '10m' });
  const concurrency = Math.ceil(2 * Math.max(assumed, busy));
  const changeSeconds = (count) => (count * lambdaMsOf(events.change)) / 1000 / (concurrency - busy);
  const print = startTable('50,000 apps on 500 clusters', '');
  print("The Works in the hub's etcd", `${format((works * workBytes) / 1e6)} MB, at ${format(workBytes)} bytes each`);
  print('Checks a second, and so reads of the hub', format(checksPerSecond));
  print(
    'Invocations that checks keep busy',
    `${format(busy, 1)}, where the config's warning assumes ${format(assumed, 1)}`,
  );
  print(`One app to every cluster, at a concurrency of ${concurrency}`, `${format(changeSeconds(clusters))} s`);
  print('Every app to every cluster', `${format(changeSeconds(works) / 60)} minutes`);
}

async function onOwnStack(measure) {
  await using rig = await startRig();
  return await measure(rig);
}

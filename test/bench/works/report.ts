// Runs the measures of this folder, each at its size and at ten times that, and prints their table.
import { measureChildren, measureOperations } from '../operations.ts';
import { startRig } from '../rig.ts';
import { format, seconds, startTable, verdict } from '../table.ts';
import { measureHeld } from './held.ts';
import { measureOrder } from './order.ts';
import { measureRequests } from './requests.ts';

export const WORK_MEASURES = {
  requests: reportRequests,
  order: reportOrder,
  operations: reportOperations,
  held: reportHeld,
};

/** Each size has a stack of its own. */
async function atEachSize(sizes, measure, { forwarder = false } = {}) {
  const results = [];
  for (const size of sizes) {
    await using rig = await startRig();
    await using running = forwarder ? await rig.forwarder() : undefined;
    await running?.ready();
    results.push(await measure(rig, size));
  }
  return results;
}

const startRows = () => startTable('Measure', 'Result', 'At ten times the size', 'Target', '');

async function reportRequests() {
  const [small, large] = await atEachSize([100, 1000], measureRequests, { forwarder: true });
  const print = startRows();
  const cell = ({ requests, ms }) => `${format(requests)} requests, ${format(ms)} ms`;
  const row = (title, name, most, mostWhenLarge = Infinity) =>
    print(
      title,
      cell(small[name]),
      cell(large[name]),
      most,
      verdict(small[name].requests <= most && large[name].requests <= mostWhenLarge),
    );
  row('One drifted object in a Work of 100', 'drift', 15, 15);
  row('Ten edits to an annotation that is not ours', 'annotations', 40);
  row('A check of 100 objects of 5 kinds', 'check', 20);
  row('The same, if the account may not list', 'checkWithoutLists', 110);
  row('One change to a Work of three, until ready', 'change', 12);
  const each = [small.install.requests / 100, large.install.requests / 1000];
  const installs = [small, large].map(
    ({ install }, index) => `${format(each[index], 1)} each, ${seconds(install.wallMs)}`,
  );
  print('Installing 100 Deployments', ...installs, '6 each', verdict(Math.max(...each) <= 6));
  print(
    'Drift corrected in a Work of 100',
    ...[small, large].map(({ drift }) => `${format(drift.wallMs)} ms`),
    '2 s',
    verdict(large.drift.wallMs <= 2000),
  );
  print(
    "The function's memory in a check",
    ...[small, large].map(({ megabytes }) => `${format(megabytes)} MB`),
    '',
    '',
  );
}

async function reportOrder() {
  const sizes = await atEachSize([300, 3000], measureOrder);
  const print = startRows();
  const row = (title, name, most) => {
    const cells = sizes.map(
      ({ [name]: { ahead, ms, megabytes } }) => `behind ${ahead}, ${format(ms)} ms, ${format(megabytes)} MB`,
    );
    print(title, ...cells, most, verdict(sizes[0][name].ahead <= most));
  };
  row('An edit after a forwarder restart, with 300 Works', 'restart', 20);
  row('An edit after another namespace creates 300 Works', 'flood', 40);
  print(
    'Those 300 Works, until ready',
    ...sizes.map(({ flood }) => `${format(flood.requests)} requests, ${seconds(flood.allMs)}`),
    '',
    '',
  );
}

async function reportOperations() {
  const cell = ({ bytes, requests, ms }, tenth) =>
    `${format(bytes / tenth.bytes, 1)} times the bytes, ${format(requests)} requests, ${seconds(ms)}`;
  const print = startRows();
  const row = (title, [ten, hundred, thousand]) =>
    print(title, cell(hundred, ten), cell(thousand, hundred), '12 times', verdict(hundred.bytes <= 12 * ten.bytes));
  row('100 Operations, against 10', await atEachSize([10, 100, 1000], measureOperations, { forwarder: true }));
  row('100 owners of three children, against 10', await atEachSize([10, 100, 1000], measureChildren));
}

async function reportHeld() {
  const sizes = await atEachSize([1000, 10_000], measureHeld);
  const print = startRows();
  for (const cause of ['pause', 'outage']) {
    const rounds = sizes.map((size) => size.rounds[cause]);
    print(
      `1,000 objects in the first hour of ${cause === 'pause' ? 'a pause' : 'an outage'}`,
      ...rounds.map((each) => `${format(each, 1)} rounds each`),
      12,
      verdict(rounds[0] <= 12),
    );
  }
  const cells = sizes.map(
    ({ queuedMs, doneMs, reconciles }) =>
      `${seconds(queuedMs)}, and done in ${seconds(doneMs)} with ${format(reconciles, 1)} reconciles each`,
  );
  print('All queued again after a pause', ...cells, '30 s', verdict(sizes[0].queuedMs <= 30_000));
}

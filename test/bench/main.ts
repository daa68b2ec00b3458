// `npm run bench [-- MEASURE…]` prints each measure beside its baseline and its target. A missed
// target is reported, and does not fail the run.
//
// The measures use the embedded stack, which `rig` starts. Some run `counter`, a minimal
// reconciler, and compare it in the same run with bare API calls or with the conventional
// controller in `informer`. `cold-start`, `convergence`, `edits` and `drift` each take one kind of
// measurement, and `scale` is convergence with ten times the objects. `fleet` needs only a hub, and
// measures what a large template costs it, and `page` opens a large fleet in Chromium. `works/` measures real
// Works, and `cost/` what each event consumes, which it prices for whole fleets.
import { cpus } from 'node:os';
import { measureColdStart } from './cold-start.ts';
import { converge } from './convergence.ts';
import { reportBill } from './cost/report.ts';
import { measureDrift } from './drift.ts';
import { measureEdits } from './edits.ts';
import { CLUSTERS, measureFleet } from './fleet.ts';
import { median } from './numbers.ts';
import { APPS, measurePage } from './page.ts';
import { startRig } from './rig.ts';
import { format, seconds, startTable, verdict } from './table.ts';
import { WORK_MEASURES } from './works/report.ts';

const WITH_OWN_TABLES = { ...WORK_MEASURES, bill: reportBill };
const IN_ONE_TABLE = ['cold-start', 'convergence', 'edits', 'drift', 'scale', 'fleet', 'page'];
const MEASURES = [...Object.keys(WITH_OWN_TABLES), ...IN_ONE_TABLE];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : MEASURES;
const unknown = chosen.find((name) => !MEASURES.includes(name));
if (unknown) {
  console.error(`There is no measure "${unknown}". Choose among: ${MEASURES.join(', ')}.`);
  process.exit(2);
}

const [SMALL, LARGE, ROUNDS] = [2000, 20_000, 5];

console.log(`${cpus().length} cores (${cpus()[0].model}), Node ${process.versions.node}`);
for (const [name, report] of Object.entries(WITH_OWN_TABLES)) if (chosen.includes(name)) await report();
if (!chosen.some((name) => IN_ONE_TABLE.includes(name))) process.exit();

const fleet = chosen.includes('fleet') && (await measureFleet());
const page = chosen.includes('page') && (await measurePage());

await using rig = await startRig();
const print = startTable('Measure', 'Outrigger', 'Baseline', 'Target', '');
const row = (measure, result, baseline, target, met) => print(measure, result, baseline, target, verdict(met));

if (chosen.includes('cold-start')) {
  const { emptyMs, workMs, firstInvocationMs, kibibytes, nodeVersion } = await measureColdStart(rig.stack.env);
  row(
    'Cold start of Work',
    `${format(workMs)} ms, ${format(workMs / emptyMs, 1)} times`,
    `empty Node ${nodeVersion}: ${format(emptyMs)} ms`,
    'at most 2.5 times',
    workMs <= 2.5 * emptyMs,
  );
  print('The same, until a first check is answered', `${format(firstInvocationMs)} ms`, '', '', '');
  row("Work's bundle, every file", `${format(kibibytes)} KiB`, '', 'under 700 KiB', kibibytes < 700);
}

// The first round warms up the API server and the functions, and is not counted.
if (chosen.some((name) => ['convergence', 'edits', 'scale'].includes(name))) await converge(rig, 'outrigger', SMALL);
const times = { bare: [], informer: [], outrigger: [] };
const contenders = chosen.includes('convergence') ? Object.keys(times) : chosen.includes('scale') ? ['outrigger'] : [];
for (let round = 0; round < ROUNDS; round++) {
  for (const contender of contenders) times[contender].push(await converge(rig, contender, SMALL));
}

if (chosen.includes('convergence')) {
  const [bare, informer, outrigger] = Object.values(times).map((each) => (SMALL * 1000) / median(each));
  const rate = (baseline) => `${format(outrigger)}/s, ${format(outrigger / baseline, 2)} times`;
  row(
    'Converging 2,000 objects',
    rate(bare),
    `bare read and patch: ${format(bare)}/s`,
    'at least 0.75 times',
    outrigger >= 0.75 * bare,
  );
  row(
    'The same, beside an informer',
    rate(informer),
    `informer: ${format(informer)}/s`,
    'faster',
    outrigger > informer,
  );
}

if (chosen.includes('edits')) {
  const { informerMs, outriggerMs, changed, unchanged, burstSeconds, burstReconciles } = await measureEdits(rig);
  row(
    'Edit to status, median',
    `${format(outriggerMs, 1)} ms, ${format(outriggerMs / informerMs, 1)} times`,
    `informer: ${format(informerMs, 1)} ms`,
    'at most 5 times',
    outriggerMs <= 5 * informerMs,
  );
  const requests = ({ reads, writes }) => `${reads} read, ${writes} write`;
  row('API requests for a change', requests(changed), '', '1 read, 1 write', changed.reads <= 1 && changed.writes <= 1);
  row('API requests when nothing changed', requests(unchanged), '', 'no write', unchanged.writes === 0);
  row(
    `1,000 edits to one object in ${format(burstSeconds, 1)} s`,
    `${burstReconciles} reconciles`,
    '',
    'at most 15',
    burstReconciles <= 15,
  );
}

if (chosen.includes('drift')) {
  const { medianMs, worstMs } = await measureDrift(rig);
  row(
    'Drift corrected',
    `median ${format(medianMs)} ms, worst ${format(worstMs)} ms`,
    '',
    'within 2 s',
    worstMs <= 2000,
  );
}

if (chosen.includes('scale')) {
  const memory = [];
  const [small, large] = [median(times.outrigger), await converge(rig, 'outrigger', LARGE, memory)];
  row(
    'Converging 20,000 objects',
    `${format(large / 1000, 1)} s, ${format(large / small, 1)} times`,
    `2,000: ${format(small / 1000, 1)} s`,
    'at most 12 times',
    large <= 12 * small,
  );
  row(
    "The forwarder's memory at 20,000",
    `${format(Math.max(...memory))} MB`,
    '',
    'under 150 MB',
    Math.max(...memory) < 150,
  );
}

if (fleet) {
  const megabytes = (bytes) => `${format(bytes / 1e6, 2)} MB`;
  const { bundles, inline } = fleet;
  row(
    `The hub's specs, for ${CLUSTERS} clusters and Bundles`,
    `${megabytes(bundles.stored.specs)}, and ${megabytes(bundles.stored.statuses)} of status`,
    `the template: ${megabytes(bundles.templateBytes)}`,
    'less than one copy',
    bundles.stored.specs < bundles.templateBytes,
  );
  for (const [form, { templateBytes, peakMegabytes, rollUpSeconds, statusBytes }] of Object.entries({
    Bundles: bundles,
    inline,
  })) {
    const [title, baseline] = [`${CLUSTERS} clusters, ${form}`, `the template: ${megabytes(templateBytes)}`];
    row(
      `A roll-up, ${title}`,
      `${format(peakMegabytes)} MB, ${format(rollUpSeconds, 1)} s`,
      baseline,
      'under 150 MB',
      peakMegabytes < 150,
    );
    row(
      `What status downloads, ${title}`,
      megabytes(statusBytes),
      baseline,
      'no manifest',
      statusBytes < templateBytes / 2,
    );
  }
}

if (page) {
  const { coldMs, warmMs, worksMs, frames, manifestRequests, status } = page;
  const size = `${CLUSTERS} clusters by ${APPS} apps`;
  const opened = `${seconds(coldMs)}, and ${seconds(warmMs)} on a reload`;
  row(`The page opens, ${size}`, opened, `every Work read: ${seconds(worksMs)}`, 'about 2 s', coldMs <= 2500);
  const frameTimes = `median ${format(frames.median, 1)} ms, 95% within ${format(frames.p95, 1)} ms`;
  row('A frame while it scrolls', frameTimes, '60 a second: 16.7 ms', '95% within 34 ms', frames.p95 <= 34);
  row('Requests for more than rows', format(manifestRequests), '', 'none', manifestRequests === 0);
  const printed = `${status.lines} lines of at most ${status.width} columns, in ${seconds(status.ms)}`;
  row(`outrigger status, ${size}`, printed, '', '120 columns', status.width <= 120);
}

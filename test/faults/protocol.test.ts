// A property test of the retry protocol. fast-check generates a setup and a list of steps: users'
// edits, deliveries, failed calls, crashes and outages. Each list is run against the real handlers,
// on a virtual clock and with no I/O, so a run is repeatable and a failing one can be shrunk.
//
// In `protocol/`, `simulation` joins the handlers to models of SQS (`queues`) and of the API server
// (`store`), and `widget` is the reconciler that they run. In half the runs it is a controller, which
// `controlled` accounts for. An `invocation` holds each call that a handler makes until one of the
// `steps` decides how it ends. `invariants` are checked throughout a run. After the last step,
// `recovery` ends the faults and checks that everything converges.
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { isFull, report, seed } from './mode.ts';
import { checkRecovery } from './protocol/recovery.ts';
import { Simulation, START } from './protocol/simulation.ts';
import { edit, steps, takeStep } from './protocol/steps.ts';
import { SERVICE_MODES } from './protocol/widget.ts';

const RUNS = Number(process.env.FAULTS_RUNS ?? (isFull ? 5000 : 200));

const setups = (sweepEvery) =>
  fc.record(
    {
      sweepEvery: fc.constant(sweepEvery),
      redriveEvery: fc.constantFrom('off', '15m'),
      maxAttempts: fc.constantFrom(3, 1, 2, 5),
      finalizes: fc.boolean(),
      sharesStatus: fc.boolean(),
      asController: fc.boolean(),
      skewed: fc.boolean(),
      serviceMode: fc.constantFrom('failing', ...SERVICE_MODES),
      jitter: fc.constantFrom(0, 0.37, 0.99),
    },
    { noNullPrototype: true },
  );

/**
 * A case that a random sample would rarely hit. An edit is reconciled just after the object's
 * periodic check has fired, on a clock that is behind. If it set a timer for that same time, SQS
 * would drop it as a duplicate, and the checks would stop.
 */
const SLOT_JUST_FIRED = [
  { type: 'runFor', ms: 400_300 },
  { type: 'edit', name: 'b' },
  { type: 'fail', after: 0, pick: 0, skewMs: 450, result: 'refused' },
  { type: 'runFor', ms: 0 },
  { type: 'untilTimer' },
  { type: 'runFor', ms: 0 },
  { type: 'edit', name: 'b' },
  { type: 'fail', after: 0, pick: 0, skewMs: -450, result: 'refused' },
];

/**
 * Runs one list of steps and then the recovery. A failure ends with the last lines of the trace.
 */
async function run(setup, script, count) {
  const simulation = new Simulation(setup, count);
  const { random } = Math;
  Math.random = () => setup.jitter;
  try {
    simulation.serviceModes.set('a', setup.serviceMode);
    edit(simulation, 'a');
    for (const step of script) await takeStep(simulation, step);
    await checkRecovery(simulation);
  } catch (error) {
    const lines = simulation.trace.slice(-40).map(([time, text]) => `${((time - START) / 1000).toFixed(3)} ${text}`);
    throw new Error(`${error.message}\nIt ended with:\n${lines.join('\n')}`);
  } finally {
    Math.random = random;
  }
}

it.each([
  ['off', 'off', RUNS],
  ['on, and events and dead letters lost', '10m', RUNS / 2],
])(
  'keeps its promises through any mix of faults, with the sweep %s',
  { timeout: 120_000 + RUNS * 500 },
  async (_, sweepEvery, numRuns) => {
    const counts = {};
    const count = (what) => {
      counts[what] = (counts[what] ?? 0) + 1;
    };
    const property = fc.asyncProperty(setups(sweepEvery), steps, (setup, script) => run(setup, script, count));
    const examples = [
      [
        { sweepEvery, redriveEvery: 'off', maxAttempts: 3, skewed: true, serviceMode: 'healthy', jitter: 0 },
        SLOT_JUST_FIRED,
      ],
    ];
    await fc.assert(property, { seed, numRuns, examples, includeErrorInReport: true });
    report(`Protocol, sweep ${sweepEvery}, seed ${seed}: ${numRuns} runs, ${JSON.stringify(counts)}`);
    // The test proves little unless the runs have really met these cases.
    for (const what of ['crashes', 'failed calls', 'dead letters', 'shared batches'])
      expect(counts[what], what).toBeGreaterThan(numRuns / 4);
  },
);

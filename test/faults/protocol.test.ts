import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { isFull, report, seed } from './mode.ts';
import { aftermath } from './protocol/recovery.ts';
import { edit, steps, take } from './protocol/steps.ts';
import { MOODS } from './protocol/widget.ts';
import { START, World } from './protocol/simulation.ts';

const RUNS = Number(process.env.FAULTS_RUNS ?? (isFull ? 5000 : 200));

const setups = (sweepEvery) =>
  fc.record(
    {
      sweepEvery: fc.constant(sweepEvery),
      redriveEvery: fc.constantFrom('off', '15m'),
      maxAttempts: fc.constantFrom(3, 1, 2, 5),
      finalizes: fc.boolean(),
      sharesStatus: fc.boolean(),
      skewed: fc.boolean(),
      mood: fc.constantFrom('failing', ...MOODS),
      jitter: fc.constantFrom(0, 0.37, 0.99),
    },
    { noNullPrototype: true },
  );

/** Too rare for a sample: an edit's check is set, on a clock that is behind, just after that object's slot has fired. */
const SLOT_JUST_FIRED = [
  { type: 'pass', ms: 400_300 },
  { type: 'edit', name: 'b' },
  { type: 'fail', after: 0, pick: 0, skewMs: 450, fate: 'refused' },
  { type: 'pass', ms: 0 },
  { type: 'untilTimer' },
  { type: 'pass', ms: 0 },
  { type: 'edit', name: 'b' },
  { type: 'fail', after: 0, pick: 0, skewMs: -450, fate: 'refused' },
];

async function run(setup, script, count) {
  const world = new World(setup, count);
  const { random } = Math;
  Math.random = () => setup.jitter;
  try {
    world.moods.set('a', setup.mood);
    edit(world, 'a');
    for (const step of script) await take(world, step);
    await aftermath(world);
  } catch (error) {
    const lines = world.trace.slice(-40).map(([time, text]) => `${((time - START) / 1000).toFixed(3)} ${text}`);
    throw new Error(`${error.message}\nIt ended with:\n${lines.join('\n')}`);
  } finally {
    Math.random = random;
  }
}

it.each([
  ['off', 'off', RUNS],
  ['on, and events and letters lost', '10m', RUNS / 2],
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
      [{ sweepEvery, redriveEvery: 'off', maxAttempts: 3, skewed: true, mood: 'well', jitter: 0 }, SLOT_JUST_FIRED],
    ];
    await fc.assert(property, { seed, numRuns, examples, includeErrorInReport: true });
    report(`Protocol, sweep ${sweepEvery}, seed ${seed}: ${numRuns} runs, ${JSON.stringify(counts)}`);
    for (const what of ['crashes', 'failed calls', 'dead letters', 'shared batches'])
      expect(counts[what], what).toBeGreaterThan(numRuns / 4);
  },
);

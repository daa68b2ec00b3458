// The decisions about steps: retries, steps with `always`, outputs, and which workers may claim them.
import { describe, expect, it } from 'vitest';
import { inputVariablesOf, toOutputs } from '../../../lib/reconcilers/operation/outputs.ts';
import { currentStep, nextState, occupiesUntil } from '../../../lib/reconcilers/operation/state.ts';
import { summarizeVerdict } from '../../../lib/reconcilers/operation/summary.ts';
import { openStepOf } from '../../../lib/worker/claim.ts';
import { openStepOf as openToReleased } from '../../released/74a5ba8/worker-claim.mjs';

const MINUTE = 60_000;

/** An Operation that is reconciled after everything that happens to it. Steps are given by name. */
function simulate(steps, phase = 'Active') {
  const spec = { heartbeatTimeout: '3m', startTimeout: '1h' };
  spec.steps = Object.entries(steps).map(([name, options]) => ({ name, kind: 'k', ...options }));
  const operation = { metadata: {}, spec, status: { phase } };
  const t = {
    operation,
    now: 0,
    pass(ms = 0) {
      t.now += ms;
      operation.status = nextState(operation, t.now);
      return t;
    },
    open: () => spec.steps[openStepOf(operation, ['k'])]?.name,
    step: (name) => operation.status.steps.find((step) => step.name === name),
    claim() {
      const step = t.step(t.open());
      const attempt = (step.attempt ?? 0) + 1;
      const heartbeatAt = new Date(t.now).toISOString();
      Object.assign(step, {
        state: 'Active',
        worker: 'w',
        claim: step.name,
        attempt,
        heartbeatAt,
        startedAt: heartbeatAt,
      });
      return t.pass();
    },
    end(fields) {
      Object.assign(currentStep(operation, operation.status), fields);
      return t.pass();
    },
    succeed: (outputs?) => t.claim().end({ state: 'Succeeded', outputs }),
    fail: (reason = 'StepFailed') => t.claim().end({ state: 'Failed', reason, message: 'it broke.' }),
    cancel(cancel = true) {
      spec.cancel = cancel;
      return t.pass();
    },
    announce(text) {
      operation.metadata.annotations = { 'outrigger.dev/worker-report': text };
      return t.pass();
    },
    states: () => [operation.status.phase, ...operation.status.steps.map(({ state, reason }) => reason ?? state)],
  };
  return t.pass();
}

describe('a retry', () => {
  it.each([
    [{ retries: 8 }, [5, 10, 20, 40, 80, 160, 300, 300]],
    [{ retries: 2, backoff: '1s' }, [1, 2]],
    [{ retries: 2, backoff: '10m' }, [600, 600]],
    [{ retries: 0 }, []],
    [{}, []],
  ])('under %j waits %j seconds, and then the step fails', (options, waits) => {
    const t = simulate({ flash: options });
    for (const seconds of waits) {
      expect([
        t
          .fail()
          .pass(seconds * 1000 - 1)
          .open(),
        t.pass(1).open(),
      ]).toEqual([undefined, 'flash']);
    }
    expect(t.fail().states()).toEqual(['Failed', 'StepFailed']);
    expect(t.step('flash').attempt).toBe(waits.length + 1);
  });

  it.each([
    ['StepFailed', 'flash'],
    ['StepTimeout', 'flash'],
    ['WorkerStopped', 'flash'],
    ['NotStopped', undefined],
  ])('after %s opens %s', (reason, open) => {
    expect(
      simulate({ flash: { retries: 1 } })
        .fail(reason)
        .pass(MINUTE)
        .open(),
    ).toBe(open);
  });

  it('waits until a silent worker has stopped itself, takes its claim away, and keeps what it saved', () => {
    const t = simulate({ flash: { retries: 1 } })
      .claim()
      .end({ outputs: { task: '7' } });
    expect(t.pass(3 * MINUTE - 1).states()).toEqual(['Active', 'Active']);
    expect(t.pass(1).pass(5000).open()).toBe('flash');
    expect(t.step('flash')).toMatchObject({ outputs: { task: '7' }, lastFailure: 'worker w was silent for 3m.' });
    expect(t.step('flash').claim).toBeUndefined();
  });

  it('follows a worker that dies at its timeout, but not one whose heartbeats go on', () => {
    const reportingAt = (minutes) => {
      const t = simulate({ flash: { retries: 1, timeout: '1m' } }).claim();
      return t.pass(minutes * MINUTE).end({ heartbeatAt: new Date(t.now).toISOString() });
    };
    expect(
      reportingAt(1)
        .pass(60 * MINUTE)
        .states(),
    ).toEqual(['Active', 'Pending']);
    expect(
      reportingAt(2)
        .pass(2.5 * MINUTE)
        .states(),
    ).toEqual(['Failed', 'NotStopped']);
  });

  it('does not follow a step that nobody claimed, or a cancel', () => {
    const retried = () => simulate({ flash: { retries: 3 } });
    expect(
      retried()
        .pass(60 * MINUTE)
        .states(),
    ).toEqual(['Failed', 'StartTimeout']);
    const cancelled = retried().fail().cancel();
    expect([cancelled.states(), occupiesUntil(cancelled.operation)]).toEqual([['Failed', 'Cancelled'], 0]);
  });
});

describe('a step with always', () => {
  const STEPS = { flash: {}, verify: {}, on: { always: true }, report: {}, unlock: { always: true } };

  it('runs after a failure, even of another such step, and the verdict names the first failure', () => {
    const t = simulate(STEPS).fail('StepTimeout');
    expect([t.open(), t.fail().open(), occupiesUntil(t.operation)]).toEqual(['on', 'unlock', Infinity]);
    expect(t.succeed().states()).toEqual(['Failed', 'StepTimeout', 'Pending', 'StepFailed', 'Pending', 'Succeeded']);
    expect(summarizeVerdict(t.operation.status)).toEqual({
      reason: 'StepTimeout',
      message: 'Step flash failed: it broke.\nStep on also failed: it broke.',
    });
  });

  it.each([
    ['has said so', (t) => t.announce('flash ended')],
    ['has been silent for the heartbeat timeout', (t) => t.pass(3 * MINUTE)],
  ])('opens after a cancel only when the worker before it %s, and then frees the target at once', (_, stop) => {
    const t = simulate(STEPS).claim().cancel();
    expect([t.announce('flash started').open(), stop(t).open()]).toEqual([undefined, 'on']);
    t.succeed().announce('on ended').succeed();
    expect([t.operation.status.phase, occupiesUntil(t.operation)]).toEqual(['Failed', 0]);
  });

  it('is neither stopped nor kept from its retries by a cancel, which fails the next ordinary step', () => {
    const t = simulate({ on: { always: true, retries: 1 }, report: {} })
      .claim()
      .cancel();
    expect(t.states()).toEqual(['Active', 'Active', 'Pending']);
    t.end({ state: 'Failed' }).pass(5000).succeed();
    expect(t.states()).toEqual(['Failed', 'Succeeded', 'Cancelled']);
  });

  it('never has an earlier step retried beside it, even if the cancel is withdrawn', () => {
    const t = simulate({ flash: { retries: 1 }, on: { always: true } }).claim();
    t.operation.spec.cancel = true;
    t.end({ state: 'Failed', reason: 'StepFailed' }).claim();
    expect(t.cancel(false).pass(MINUTE).states()).toEqual(['Active', 'StepFailed', 'Active']);
  });

  it('does not run for an Operation that never had its target', () => {
    const t = simulate({ flash: {}, on: { always: true } }, 'Pending').cancel();
    expect([t.states(), t.open()]).toEqual([['Failed', 'Cancelled', 'Pending'], undefined]);
  });
});

it.each([
  [{}, undefined, 1],
  [{ retries: 0, always: false }, {}, 1],
  [{ timeout: '1m' }, undefined, undefined],
  [{ retries: 1 }, undefined, undefined],
  [{ always: true }, undefined, undefined],
  [{}, { address: '10.0.7.12' }, undefined],
])('gives a released worker a step with %j, after the outputs %j, at index %s', (options, outputs, index) => {
  const t = simulate({ first: {}, second: options }).succeed(outputs);
  expect([t.open(), openToReleased(t.operation, ['k'])]).toEqual(['second', index]);
});

describe('outputs', () => {
  it('are text, whatever was given', () => {
    expect(toOutputs({ b: 1, a: 'x\ny', c: { d: [true] }, id: 2n ** 60n, none: undefined })).toEqual({
      a: 'x\ny',
      b: '1',
      c: '{"d":[true]}',
      id: '1152921504606846976',
    });
  });

  it.each([
    [['a'], 'must be an object'],
    [{ 'a b': '' }, '"a b" needs a name'],
    [JSON.parse('{"__proto__":""}'), 'needs a name'],
    [{ a: 'x\0' }, 'is not text'],
    [{ a: () => {} }, 'is not text'],
    [{ a: 'é'.repeat(2045) }, 'take 4098 bytes, and the limit is 4096'],
  ])('are refused, and never cut (%#)', (values, message) => {
    expect(() => toOutputs(values)).toThrow(message);
  });

  it('each get a variable, unless two would share it', () => {
    const inputs = { 'a-b': { c: '1', 'board.id': '2' }, a: { b_c: '3' } };
    expect(inputVariablesOf(inputs)).toEqual({
      OUTRIGGER_INPUTS: JSON.stringify(inputs),
      OUTRIGGER_INPUT_A_B_BOARD_ID: '2',
    });
  });
});

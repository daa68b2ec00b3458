// The steps that a run is made of. A step is plain data, so that fast-check can shrink a failing
// run and print it.
import * as fc from 'fast-check';
import { PAUSED_ANNOTATION } from '../../../lib/core/status.ts';
import { MAX_SKEW_MS, THEIR_FINALIZER } from './invariants.ts';
import { TIMERS, WORK } from './simulation.ts';
import { NAMESPACE, SELECTED, SERVICE_MODES } from './widget.ts';

export const NAMES = ['a', 'b'];

const name = fc.constantFrom('a', 'a', 'a', 'b');
const pick = fc.nat(5);
const skewMs = fc.constantFrom(0, -MAX_SKEW_MS / 2, MAX_SKEW_MS / 2);
const check = fc.constantFrom('none', 'none', '1m', '40m', 'soon', 'past');
const itemAt = (items, index) => items[index % items.length];

/** Creates the object or changes its spec. `check` is the periodic check that it will ask for. */
export function edit(simulation, name, check = 'none') {
  const { store, now } = simulation;
  const at = { soon: now + 20_000, past: now - 5000 }[check];
  const timing = { ...(at && { at }), ...(/^\d/.test(check) && { every: check }) };
  const spec = { value: (store.objects.get(name)?.spec.value ?? 0) + 1, ...timing };
  if (store.objects.has(name)) store.update(name, (object) => Object.assign(object, { spec }));
  else store.create({ metadata: { namespace: NAMESPACE, name, labels: { [SELECTED]: 'yes' } }, spec });
}

export function annotate(simulation, name, key, value) {
  change(simulation, name, ({ metadata }) => {
    metadata.annotations = { ...metadata.annotations, [key]: value };
  });
}

export function setTheirFinalizer(simulation, name, present) {
  change(simulation, name, ({ metadata }) => {
    const others = (metadata.finalizers ?? []).filter((each) => each !== THEIR_FINALIZER);
    metadata.finalizers = present && !metadata.deletionTimestamp ? [...others, THEIR_FINALIZER] : others;
  });
}

function change({ store }, name, mutate) {
  if (store.objects.has(name)) store.update(name, mutate);
}

function remove(simulation, name, again) {
  if (simulation.store.objects.has(name)) simulation.store.delete(name, simulation.now);
  if (again && !simulation.store.objects.has(name)) edit(simulation, name);
}

function writeTheirStatus(simulation, name) {
  change(simulation, name, ({ status }) => {
    status.theirs = (status.theirs ?? 0) + 1;
  });
}

/** Picks a pending call. If there is none, it first tries to start an invocation. */
async function pickCall(simulation, { pick, skewMs }) {
  if (simulation.calls.length === 0) await simulation.forward();
  for (const { queue } of [WORK, TIMERS])
    if (simulation.calls.length === 0) await simulation.deliver(queue, { skewMs });
  return itemAt(simulation.calls, pick);
}

/** Defines a step that lets `after` calls succeed, and then applies `act` to the next one. */
const atCall = (weight, fields, act) => [
  weight,
  { after: fc.nat(4), pick, skewMs, ...fields },
  async (simulation, step) => {
    for (let done = 0; done <= step.after; done++) {
      const call = await pickCall(simulation, step);
      if (call) await (done < step.after ? simulation.finishCall(call) : act(simulation, call, step));
    }
  },
];

/** Each type of step: its weight in the random choice, its generated fields, and what it does. */
const STEPS = {
  edit: [6, { name, check }, (simulation, { name, check }) => edit(simulation, name, check)],
  annotate: [
    1,
    { name },
    (simulation, { name }) => annotate(simulation, name, 'note', String(simulation.trace.length)),
  ],
  pause: [
    1,
    { name, on: fc.boolean() },
    (simulation, { name, on }) => annotate(simulation, name, PAUSED_ANNOTATION, `${on}`),
  ],
  select: [
    2,
    { name, on: fc.boolean() },
    (simulation, { name, on }) =>
      change(simulation, name, ({ metadata }) => Object.assign(metadata.labels, { [SELECTED]: on ? 'yes' : 'no' })),
  ],
  delete: [2, { name, again: fc.boolean() }, (simulation, { name, again }) => remove(simulation, name, again)],
  // Another controller's writes. Both change `resourceVersion` without triggering a reconcile.
  writeTheirStatus: [2, { name }, (simulation, { name }) => writeTheirStatus(simulation, name)],
  theirFinalizer: [
    1,
    { name, on: fc.boolean() },
    (simulation, { name, on }) => setTheirFinalizer(simulation, name, on),
  ],
  serviceMode: [
    4,
    { name, serviceMode: fc.constantFrom(...SERVICE_MODES, 'failing') },
    (simulation, { name, serviceMode }) => simulation.serviceModes.set(name, serviceMode),
  ],

  forward: [2, {}, (simulation) => simulation.forward()],
  duplicate: [2, { name }, (simulation, { name }) => simulation.enqueue(name)],
  deliver: [
    4,
    { queue: fc.constantFrom(WORK.queue, TIMERS.queue), limit: fc.constantFrom(10, 1, 2), first: pick, skewMs },
    (simulation, step) => simulation.deliver(step.queue, step),
  ],
  repeatTimer: [
    1,
    { pick },
    ({ queues }, { pick }) => {
      const timer = itemAt(queues.messages(TIMERS.queue), pick);
      if (timer) queues.send(TIMERS.queue, { MessageBody: timer.body });
    },
  ],
  redrive: [3, {}, (simulation) => simulation.redrive()],
  sweep: [1, {}, (simulation) => simulation.settings.sweepEvery !== 'off' && simulation.sweep()],
  // Only a sweep makes up for these two losses, so they do nothing while it is off.
  loseEvents: [
    1,
    {},
    ({ settings, unsent, invariants }) => {
      if (settings.sweepEvery === 'off') return;
      for (const name of unsent) invariants.lost.add(name);
      unsent.clear();
    },
  ],
  discardDeadLetters: [
    1,
    {},
    ({ settings, queues, invariants }) => {
      if (settings.sweepEvery === 'off' || settings.redriveEvery === 'off') return;
      for (const { request } of queues.messages(WORK.deadLetters).splice(0)) invariants.lost.add(request.name);
    },
  ],

  proceed: atCall(8, {}, (simulation, call) => simulation.finishCall(call)),
  fail: atCall(6, { result: fc.constantFrom('refused', 'unanswered', 'late') }, (simulation, call, { result }) => {
    simulation.count('failed calls');
    return simulation.finishCall(call, result);
  }),
  crash: atCall(4, {}, (simulation, { invocation }) => simulation.crash(invocation)),
  replace: atCall(3, { name }, (simulation, _, { name }) => remove(simulation, name, true)),
  deadline: atCall(1, {}, (_, { invocation }) => invocation.runOutOfTime()),
  contend: atCall(2, { name, times: fc.integer({ min: 1, max: 5 }) }, async (simulation, _, { name, times }) => {
    for (let left = times; left > 0 && simulation.calls.length > 0; ) {
      const [call] = simulation.calls;
      if (call.title.startsWith('PATCH') && left--) writeTheirStatus(simulation, name);
      await simulation.finishCall(call);
    }
  }),
  applyLateWrite: [
    2,
    {},
    (simulation) => simulation.lateWrites.length > 0 && simulation.applyLateWrite(simulation.lateWrites.shift()),
  ],
  outage: [
    3,
    { of: fc.constantFrom('none', 'none', 'none', 'cluster', 'writes', 'sqs', 'fleetPause') },
    (simulation, { of }) => Object.assign(simulation, { outage: of }),
  ],

  skipTime: [
    3,
    { ms: fc.constantFrom(300, 1000, 5000, 30_000, 400_000) },
    (simulation, { ms }) => simulation.skipTime(ms),
  ],
  untilTimer: [
    4,
    {},
    (simulation) => {
      const wait = simulation.queues.nextAt(TIMERS.queue) - simulation.now;
      if (wait > 0 && wait < Infinity) simulation.skipTime(wait);
    },
  ],
  runFor: [
    4,
    { ms: fc.constantFrom(0, 0, 2000, 10_000, 70_000, 400_000) },
    (simulation, { ms }) => simulation.runFor(ms),
  ],
};

export const steps = fc.array(
  fc.oneof(
    ...Object.entries(STEPS).map(([type, [weight, fields]]) => ({
      weight,
      arbitrary: fc.record({ type: fc.constant(type), ...fields }, { noNullPrototype: true }),
    })),
  ),
  { maxLength: 80, size: 'max' },
);

export async function takeStep(simulation, step) {
  simulation.note(JSON.stringify(step));
  await STEPS[step.type][2](simulation, step);
  await simulation.proceed();
}

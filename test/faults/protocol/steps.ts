// What can happen in a run. A step is plain data, so that fast-check can shrink a run and print it.
import * as fc from 'fast-check';
import { PAUSED_ANNOTATION } from '../../../lib/core/status.ts';
import { MAX_SKEW_MS, THEIR_FINALIZER } from './invariants.ts';
import { MOODS, NAMESPACE } from './widget.ts';
import { TIMERS, WORK } from './simulation.ts';

export const NAMES = ['a', 'b'];

const name = fc.constantFrom('a', 'a', 'a', 'b');
const pick = fc.nat(5);
const skewMs = fc.constantFrom(0, -MAX_SKEW_MS / 2, MAX_SKEW_MS / 2);
const check = fc.constantFrom('none', 'none', '1m', '40m', 'soon', 'past');
const one = (items, index) => items[index % items.length];

export function edit(world, name, check = 'none') {
  const { store, now } = world;
  const at = { soon: now + 20_000, past: now - 5000 }[check];
  const timing = { ...(at && { at }), ...(/^\d/.test(check) && { every: check }) };
  const spec = { value: (store.objects.get(name)?.spec.value ?? 0) + 1, ...timing };
  if (store.objects.has(name)) store.update(name, (object) => Object.assign(object, { spec }));
  else store.create({ metadata: { namespace: NAMESPACE, name }, spec });
}

export function annotate(world, name, key, value) {
  change(world, name, ({ metadata }) => {
    metadata.annotations = { ...metadata.annotations, [key]: value };
  });
}

export function setTheirFinalizer(world, name, present) {
  change(world, name, ({ metadata }) => {
    const others = (metadata.finalizers ?? []).filter((each) => each !== THEIR_FINALIZER);
    metadata.finalizers = present && !metadata.deletionTimestamp ? [...others, THEIR_FINALIZER] : others;
  });
}

function change({ store }, name, how) {
  if (store.objects.has(name)) store.update(name, how);
}

function remove(world, name, again) {
  if (world.store.objects.has(name)) world.store.delete(name, world.now);
  if (again && !world.store.objects.has(name)) edit(world, name);
}

function meddle(world, name) {
  change(world, name, ({ status }) => {
    status.theirs = (status.theirs ?? 0) + 1;
  });
}

/** Gets something under way if nothing is, so that a fault has a call to meet. */
async function someCall(world, { pick, skewMs }) {
  if (world.calls.length === 0) await world.forward();
  for (const { queue } of [WORK, TIMERS]) if (world.calls.length === 0) await world.deliver(queue, { skewMs });
  return one(world.calls, pick);
}

/** A step that lets some calls through, and then does something to the next. */
const atCall = (weight, fields, act) => [
  weight,
  { after: fc.nat(4), pick, skewMs, ...fields },
  async (world, step) => {
    for (let done = 0; done <= step.after; done++) {
      const call = await someCall(world, step);
      if (call) await (done < step.after ? world.decide(call) : act(world, call, step));
    }
  },
];

/** By name: how often it is chosen, its fields, and what it does. */
const STEPS = {
  edit: [6, { name, check }, (world, { name, check }) => edit(world, name, check)],
  annotate: [1, { name }, (world, { name }) => annotate(world, name, 'note', String(world.trace.length))],
  pause: [1, { name, on: fc.boolean() }, (world, { name, on }) => annotate(world, name, PAUSED_ANNOTATION, `${on}`)],
  delete: [2, { name, again: fc.boolean() }, (world, { name, again }) => remove(world, name, again)],
  // These two change `resourceVersion`, and wake nobody.
  meddle: [2, { name }, (world, { name }) => meddle(world, name)],
  hold: [1, { name, on: fc.boolean() }, (world, { name, on }) => setTheirFinalizer(world, name, on)],
  mood: [
    4,
    { name, mood: fc.constantFrom(...MOODS, 'failing') },
    (world, { name, mood }) => world.moods.set(name, mood),
  ],

  forward: [2, {}, (world) => world.forward()],
  duplicate: [2, { name }, (world, { name }) => world.wake(name)],
  deliver: [
    4,
    { queue: fc.constantFrom(WORK.queue, TIMERS.queue), limit: fc.constantFrom(10, 1, 2), first: pick, skewMs },
    (world, step) => world.deliver(step.queue, step),
  ],
  repeatTimer: [
    1,
    { pick },
    ({ queues }, { pick }) => {
      const timer = one(queues.messages(TIMERS.queue), pick);
      if (timer) queues.send(TIMERS.queue, { MessageBody: timer.body });
    },
  ],
  redrive: [3, {}, (world) => world.redrive()],
  sweep: [1, {}, (world) => world.settings.sweepEvery !== 'off' && world.sweep()],
  // Only a sweep makes up for these two.
  loseEvents: [
    1,
    {},
    ({ settings, unsent, promises }) => {
      if (settings.sweepEvery === 'off') return;
      for (const name of unsent) promises.excused.add(name);
      unsent.clear();
    },
  ],
  discard: [
    1,
    {},
    ({ settings, queues, promises }) => {
      if (settings.sweepEvery === 'off' || settings.redriveEvery === 'off') return;
      for (const { wake } of queues.messages(WORK.deadLetters).splice(0)) promises.excused.add(wake.name);
    },
  ],

  proceed: atCall(8, {}, (world, call) => world.decide(call)),
  fail: atCall(6, { fate: fc.constantFrom('refused', 'unanswered', 'late') }, (world, call, { fate }) => {
    world.count('failed calls');
    return world.decide(call, fate);
  }),
  crash: atCall(4, {}, (world, { invocation }) => world.crash(invocation)),
  replace: atCall(3, { name }, (world, _, { name }) => remove(world, name, true)),
  deadline: atCall(1, {}, (_, { invocation }) => invocation.runOutOfTime()),
  contend: atCall(2, { name, times: fc.integer({ min: 1, max: 5 }) }, async (world, _, { name, times }) => {
    for (let left = times; left > 0 && world.calls.length > 0; ) {
      const [call] = world.calls;
      if (call.title.startsWith('PATCH') && left--) meddle(world, name);
      await world.decide(call);
    }
  }),
  land: [2, {}, (world) => world.stragglers.length > 0 && world.land(world.stragglers.shift())],
  outage: [
    3,
    { of: fc.constantFrom('none', 'none', 'none', 'cluster', 'writes', 'sqs', 'brake') },
    (world, { of }) => Object.assign(world, { outage: of }),
  ],

  stall: [3, { ms: fc.constantFrom(300, 1000, 5000, 30_000, 400_000) }, (world, { ms }) => world.stall(ms)],
  untilTimer: [
    4,
    {},
    (world) => {
      const wait = world.queues.nextAt(TIMERS.queue) - world.now;
      if (wait > 0 && wait < Infinity) world.stall(wait);
    },
  ],
  pass: [4, { ms: fc.constantFrom(0, 0, 2000, 10_000, 70_000, 400_000) }, (world, { ms }) => world.pass(ms)],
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

export async function take(world, step) {
  world.note(JSON.stringify(step));
  await STEPS[step.type][2](world, step);
  await world.proceed();
}

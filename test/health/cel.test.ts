import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { bundleSource } from '../../lib/deploy/bundle/bundle.ts';
import { ownModule } from '../../lib/deploy/own-module.ts';
import { mistakesInRules, userRules } from '../../lib/health/cel/rules.ts';
import { healthOf } from '../../lib/health/health.ts';
import { having } from './tables.ts';

const widget = {
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { generation: 2, labels: { constructor: 'x', 'example.com/tier': 'web' } },
  spec: {
    replicas: 3,
    ratio: 0.5,
    id: 9007199254740993n,
    none: null,
    many: Array.from({ length: 3000 }, (_, index) => index),
    long: 'a'.repeat(200_000),
    short: `${'a'.repeat(60)}!`,
  },
  status: { phase: 'Failed', up: 3, at: '2030-01-01T00:00:00Z', ...having('Synced=True', 'Busy=False') },
};

async function judge(rule, object = widget) {
  const ruleFor = userRules([{ group: 'example.com', kind: 'Widget', ...rule }]);
  return healthOf(object, Date.now(), await ruleFor(object));
}

describe('an expression', () => {
  it.each([
    "status.phase == 'Failed' && self.status.phase == object.status.phase",
    'status.up == spec.replicas && status.up + 1 == 4 && metadata.generation >= 2',
    'status.up > spec.ratio && status.up == 3.0 && -status.up == -3',
    'spec.id == 9007199254740993 && spec.id != 9007199254740992',
    "status.conditions.filter(e, e.type == 'Synced').all(e, e.status == 'True')",
    "status.conditions.exists_one(c, c.status == 'False') && size(status.conditions) == 2",
    "status.conditions.map(c, c.type).join('+') == 'Synced+Busy'",
    'has(status.up) && !has(status.down) && has(status.conditions[0].type) && has(self.status)',
    "status.?no.?such.orValue('x') == 'x' && status.?up == optional.of(3)",
    "metadata.labels['example.com/tier'] in ['web', 1] && metadata.labels.constructor == 'x'",
    "status.phase.matches('(?i)^failed$') && matches(status.phase, '^[[:alpha:]]+$')",
    "!spec.short.matches('^(a+)+$')",
    "timestamp(status.at) > timestamp('2029-12-31T00:00:00Z') + duration('1h')",
    "(1 + 2) * 3 == 9 && (true ? 'a' : 'b') == \"a\" && {'k': 1}.k == 1 && cel.bind(n, status.up, n == 3) // a comment",
    'status.missing == 1 || spec.many.all(n, n >= 0)',
  ])('is true, and overrides the conventions: %s', async (ready) => {
    expect(await judge({ ready })).toEqual({ health: 'Ready', message: '' });
  });

  it.each([
    ['status.up > 3', 'status.up > 3'],
    ['status.down == 0', 'No such key: down'],
    ['report.done', 'No such key: report'],
    ["status.conditions[5].type == 'Ready'", 'out of bounds'],
    ['spec.none.exists(c, c.ok)', 'null'],
  ])('is not ready yet: %s', async (ready, message) => {
    expect(await judge({ ready })).toEqual({ health: 'Progressing', message: expect.stringContaining(message) });
  });

  it.each([
    ['status.phase ==', 'Unexpected token'],
    ['status.phase.shout()', 'shout'],
    ['status.phase', 'true or false'],
    ['status.phase > 1', 'no such overload'],
    ["status.phase.matches('(')", 'missing closing'],
    [`${'('.repeat(2000)}true${')'.repeat(2000)}`, 'maxDepth'],
  ])('fails the object with the cause: %s', async (ready, cause) => {
    const message = expect.stringMatching(new RegExp(`"ready" of its health rule is broken: .*${cause}`));
    expect(await judge({ ready })).toEqual({ health: 'Failed', message });
  });

  const doubled = Array.from({ length: 40 }).reduce((inner) => `cel.bind(s, s + s, ${inner})`, 'size(s) > 0');
  it.each([
    ['nested loops', 'spec.many.all(a, spec.many.all(b, spec.many.all(c, a + b + c >= 0)))'],
    ['loops whose errors are swallowed', 'spec.many.exists(a, spec.many.exists(b, b.x)) || true'],
    ['a pattern in a loop', "spec.many.all(a, !spec.long.matches('(a*)*b'))"],
    ['text that doubles', `cel.bind(s, spec.long, ${doubled})`],
    ['a list that doubles', `cel.bind(s, spec.many, ${doubled})`],
    ['a long separator', "size(spec.many.map(a, 'x').join(spec.long)) > 0"],
  ])('is cut off for %s', async (_, ready) => {
    expect(await judge({ ready })).toEqual({ health: 'Failed', message: expect.stringContaining('costs too much') });
    expect((await judge({ ready: 'status.up == 3' })).health).toBe('Ready');
  });
});

describe('a rule', () => {
  const withMetadata = (more) => ({ ...widget, metadata: { ...widget.metadata, ...more } });

  it('checks "failed" first, and counts a missing field there as not failed', async () => {
    expect((await judge({ ready: 'true', failed: "status.phase == 'Failed'" })).health).toBe('Failed');
    expect((await judge({ ready: 'true', failed: "status.error != ''" })).health).toBe('Ready');
    expect((await judge({ ready: 'true', failed: 'nonsense(' })).message).toContain('"failed" of its health rule');
  });

  it.each([{ observedGeneration: 1 }, { conditions: [{ type: 'Synced', status: 'True', observedGeneration: 1 }] }])(
    'ignores a status from an earlier spec: %j',
    async (status) => {
      expect((await judge({ ready: 'true', failed: 'true' }, { ...widget, status })).health).toBe('Progressing');
    },
  );

  it('is overridden by deletion, skip-wait and wait-for', async () => {
    const verdicts = await Promise.all(
      [
        { deletionTimestamp: '2030-01-01T00:00:00Z' },
        { annotations: { 'outrigger.dev/skip-wait': 'true' } },
        { annotations: { 'outrigger.dev/wait-for': 'Synced' } },
      ].map((metadata) => judge({ ready: 'false' }, withMetadata(metadata))),
    );
    expect(verdicts.map(({ health }) => health)).toEqual(['Terminating', 'Ready', 'Ready']);
  });

  it('is the first for the group and kind, in any letter case', async () => {
    const ruleFor = userRules([
      { group: 'other.example.com', kind: 'Widget', ready: 'false' },
      { kind: 'Widget', ready: 'false' },
      { group: 'example.com/v1', kind: 'widget', ready: 'true' },
      { group: 'example.com', kind: 'Widget', ready: 'false' },
    ]);
    expect(healthOf(widget, 0, await ruleFor(widget)).health).toBe('Ready');
    expect(await ruleFor({ ...widget, kind: 'Gadget' })).toBeUndefined();
  });

  it.each(['Secret', 'secret', 'SECRET'])('never runs on a %s', async (kind) => {
    const secret = { apiVersion: 'v1', kind: 'Secret', data: { pin: 'MQ==' } };
    for (const ready of ["data.pin == 'MQ=='", "data.pin != 'MQ=='"]) {
      const verdict = await judge({ group: '', kind, ready }, secret);
      expect(verdict).toEqual({ health: 'Failed', message: expect.stringContaining('never runs on a Secret') });
    }
    expect(await mistakesInRules([{ kind, ready: 'true' }])).toMatchObject([{ path: [0, 'kind'] }]);
  });

  it('does run on a custom kind that is named Secret', async () => {
    expect((await judge({ kind: 'Secret', ready: 'true' }, { ...widget, kind: 'Secret' })).health).toBe('Ready');
  });
});

it('leaves the CEL library out of what a function loads at its start', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'outrigger-cel-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  await bundleSource(`export * from ${JSON.stringify(ownModule('lib/health/judge'))};`, directory);
  const read = (file) => readFileSync(join(directory, file), 'utf8');
  const loaded = new Set(['index.mjs']);
  for (const file of loaded) {
    for (const [, name] of read(file).matchAll(/(?:from|import)"\.\/([^"]+)"/g)) loaded.add(name);
  }
  const withLibrary = readdirSync(directory).filter(
    (file) => file.endsWith('.mjs') && read(file).includes('no_such_overload'),
  );
  expect(withLibrary).toHaveLength(1);
  expect(loaded).not.toContain(withLibrary[0]);

  const { createJudge } = await import(join(directory, 'index.mjs'));
  const rules = [{ group: 'example.com', kind: 'Widget', ready: "status.phase.matches('^F')" }];
  expect((await createJudge({ rules, now: Date.now })(widget)).health).toBe('Ready');
});

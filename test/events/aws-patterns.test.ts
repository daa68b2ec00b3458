import { describe, expect, it } from 'vitest';
import { compilePattern } from '../../lib/events/aws/pattern.ts';
import { checkAwsEvents, completeEvent, messagesFor } from '../../lib/events/aws/rules.ts';

const ABSENT = undefined;

describe('a condition on one field', () => {
  // The condition, the values that it matches, and those that it does not.
  it.each([
    ['PUSH', ['PUSH', ['DELETE', 'PUSH']], ['push', 'PUSHED', [], null, ABSENT, { PUSH: 1 }]],
    [5, [5], ['5', 6]],
    [null, [null], ['', 'null', ABSENT]],
    ['', [''], [null, ABSENT]],
    [false, [false], ['false', 0, ABSENT]],
    [{ prefix: 'shop/' }, ['shop/', 'shop/web'], ['Shop/web', 'a/shop/', 1]],
    [{ prefix: { 'equals-ignore-case': 'SHOP' } }, ['Shop/web'], ['web']],
    [{ suffix: '.png' }, ['a.png'], ['a.PNG', 'apng']],
    [{ suffix: { 'equals-ignore-case': '.png' } }, ['a.PNG'], ['a.jpg']],
    [{ 'equals-ignore-case': 'Shop' }, ['sHOP'], ['shops']],
    [{ wildcard: 'v*.*-rc' }, ['v1.2-rc', 'v.-rc', 'v1.2.3-rc-rc'], ['v1-rc', 'xv1.2-rc', 'v1.2-rc1']],
    [{ wildcard: 'ab*ba' }, ['abba', 'ab\nba'], ['aba']],
    [{ wildcard: 'a\\*\\\\*' }, ['a*\\', 'a*\\b'], ['ab\\']],
    [{ 'anything-but': 'latest' }, ['stable', 1, ['latest', 'stable']], ['latest', ['latest'], ABSENT]],
    [{ 'anything-but': [1, 2] }, [3, '1'], [1, 2]],
    [{ 'anything-but': { prefix: 'pr-' } }, ['main'], ['pr-1']],
    [{ 'anything-but': { suffix: ['-rc', '-dev'] } }, ['v1'], ['v1-rc', 'v1-dev']],
    [{ 'anything-but': { 'equals-ignore-case': ['a', 'b'] } }, ['c'], ['A', 'B']],
    [{ 'anything-but': { wildcard: '*/tmp/*' } }, ['/var/a'], ['/var/tmp/a']],
    [{ numeric: ['>', 0, '<=', 5] }, [0.1, 5], [0, 5.1, '3']],
    [{ numeric: ['>=', 1, '<', 2] }, [1], [2, 0]],
    [{ numeric: ['=', 300] }, [300], [299, 301]],
    [{ numeric: ['<', 0] }, [-1], [0, null]],
    [{ cidr: '10.0.0.0/24' }, ['10.0.0.255'], ['10.0.1.0', 'host', '::ffff:10.0.0.1']],
    [{ cidr: '2001:db8::/32' }, ['2001:db8::1'], ['2001:db9::1', '10.0.0.1']],
    [{ exists: true }, [null, '', 0, [1]], [ABSENT, [], { a: 1 }]],
    [{ exists: false }, [ABSENT, [], { a: 1 }], [null, false]],
  ])('%j', (condition, matching, others) => {
    const matches = (field) => compilePattern({ detail: { field: [condition] } })({ detail: { field } });
    expect([matching.filter(matches), others.filter(matches)]).toEqual([matching, []]);
  });
});

it.each([
  ['every field, and any value of each', { a: [1, 2], b: [3] }, { a: 2, b: 3, c: 4 }, { a: 1 }],
  ['a missing parent', { a: { b: [{ exists: false }] } }, { a: 1 }, { a: { b: 1 } }],
  ['dots in the pattern', { 'a.b': [1] }, { a: { b: 1 } }, { a: 1, b: 1 }],
  ['dots in the event', { a: { b: [1], c: [2] } }, { 'a.b': 1, a: { c: 2 } }, { 'a.b': 2, a: { c: 2 } }],
  ['$or beside a field', { a: [1], $or: [{ b: [2] }, { c: { d: [3] } }] }, { a: 1, c: { d: 3 } }, { b: 2 }],
  ['$or within a field', { a: { $or: [{ b: [2] }, { c: [3] }] } }, { a: { c: 3 } }, { c: 3 }],
  ['one item of an array', { a: { k: [1], v: [2] } }, { a: [{ k: 0 }, { k: 1, v: 2 }] }, { a: [{ k: 1 }, { v: 2 }] }],
  ["a field's own name only", { constructor: [{ exists: true }] }, { constructor: 1 }, {}],
])('matches by %s', (_, pattern, matching, other) => {
  expect([matching, other].map(compilePattern(pattern))).toEqual([true, false]);
});

it.each([
  [{}, 'pattern must have a field'],
  [{ source: 'aws.ecr' }, 'pattern.source must be a list of values'],
  [{ source: [] }, 'pattern.source must not be an empty list'],
  [{ detailType: ['a'] }, 'pattern has "detailType", which no event has. Use: source, detail-type'],
  [{ detail: { a: [{ contains: 'b' }] } }, 'pattern.detail.a has the unknown operator "contains"'],
  [{ detail: { a: [{ prefix: 1 }] } }, 'pattern.detail.a needs a string for "prefix"'],
  [{ detail: { a: [{ wildcard: 'a**' }] } }, 'pattern.detail.a must not have **'],
  [{ detail: { a: [{ numeric: ['<', 5, '>', 0] }] } }, 'pattern.detail.a needs "numeric" to be like'],
  [{ detail: { a: [{ cidr: '10.0.0.1' }] } }, 'pattern.detail.a needs "cidr" to be like'],
  [{ detail: { a: [{ exists: 'yes' }] } }, 'pattern.detail.a needs true or false'],
  [{ $or: [{ source: ['a'] }] }, 'pattern.$or must list at least two patterns'],
  [{ source: ['a'.repeat(5000)] }, 'pattern is longer than 4096 characters'],
])('names the mistake in pattern %#', (pattern, problem) => {
  const outline = { name: 'site', awsEvents: [{ pattern, eventBus: 'default' }] };
  expect(() => checkAwsEvents(outline)).toThrow(`In "site", awsEvents[0].${problem}`);
});

it('sends one message for each rule on the bus that matches, with the fields that EventBridge adds', () => {
  const rule = (id, pattern, eventBus = 'default') => ({ id, pattern, eventBus });
  const outlines = [
    { name: 'a', awsEvents: [rule('1', { region: ['eu-west-1'] }), rule('2', { source: ['other'] })] },
    { name: 'b', awsEvents: [rule('3', { source: ['shop'] }, 'orders')] },
    { name: 'c' },
  ];
  const event = completeEvent({ source: 'shop', 'detail-type': 'Sold' }, { account: '1', region: 'eu-west-1', now: 0 });
  expect(event).toMatchObject({ time: '1970-01-01T00:00:00Z', resources: [], detail: {} });
  expect(messagesFor(outlines, event)).toEqual([{ v: 1, type: 'event', reconciler: 'a', rule: '1', event }]);
  expect(messagesFor(outlines, event, 'orders')).toMatchObject([{ reconciler: 'b' }]);
});

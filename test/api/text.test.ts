import { execFileSync } from 'node:child_process';
import { expect, it } from 'vitest';
import { messageOf, parseDuration } from '../../lib/api/index.ts';
import { bounded, oneLine } from '../../lib/api/values/text.ts';
import { shellWord } from '../../lib/core/shell.ts';

it.each([
  ['30s', 30_000],
  ['1h30m', 5_400_000],
  ['1.5m', 90_000],
  ['1m500ms', 60_500],
])('reads %s as %i ms', (text, ms) => expect(parseDuration(text)).toBe(ms));

it.each(['', '10', '1d', '-1s', '10 m', '1H'])('refuses %j as a duration, with an example', (text) => {
  expect(() => parseDuration(text)).toThrow('Write it like 30s');
});

it('replaces the characters that a terminal would take for commands, or that SQS would refuse', () => {
  expect(bounded('a\x1b[2J\r\nb\x9b\u202e\uffff\tc', 99)).toBe('a\ufffd[2J\nb\ufffd\ufffd\ufffd\tc');
  expect(bounded('a😀😀', 3).isWellFormed()).toBe(true);
  expect(oneLine(' a\r\n b ')).toBe('a b');
});

it.each(['plain', '', 'two words', `it's "$HOME" \`id\`; *\nnext`])('keeps %j one word in a shell', (text) => {
  expect(execFileSync('sh', ['-c', `printf '[%s]' ${shellWord(text)}`], { encoding: 'utf8' })).toBe(`[${text}]`);
});

it.each([
  [new Error('fetch failed', { cause: new Error('ECONNREFUSED') }), 'fetch failed: ECONNREFUSED'],
  ['text', 'text'],
  [{ message: 'from a library' }, 'from a library'],
  [undefined, 'undefined'],
  [Object.create(null), 'An object that is not an Error was thrown.'],
])('finds a message for whatever is thrown (%#)', (thrown, text) => expect(messageOf(thrown)).toBe(text));

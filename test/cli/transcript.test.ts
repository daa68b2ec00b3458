import { expect, it } from 'vitest';
import { changesBetween } from '../../lib/cli/commands/worker/transcript.ts';

const operationOf = (step) => step && { spec: { steps: [{ kind: 'k' }] }, status: { steps: [{ name: 's', ...step }] } };
const active = (log, linesLogged, attempt = 1) => ({ state: 'Active', worker: 'w', attempt, log, linesLogged });
const released = (log) => ({ state: 'Active', worker: 'w', log });
const backingOff = { state: 'Pending', attempt: 1, log: ['a'], linesLogged: 1, lastFailure: 'no.', retryAt: 'T' };

it.each([
  ['nothing new', active(['a'], 1), active(['a'], 1), []],
  ['a repeated line', active(['a', 'a'], 2), active(['a', 'a'], 3), ['[s] a']],
  ['lines that status has dropped', active(['a'], 1), active(['y'], 5), [/3 lines left out/, '[s] y']],
  ['the lines of a released worker', released(['a', 'b']), released(['b', 'c']), ['[s] c']],
  ['a step that has ended', undefined, { ...active(['a'], 1), state: 'Succeeded' }, [/started on w/, '[s] a', /succ/]],
  ['a failure that was missed', active(['a'], 1), backingOff, [/failed: no\./, /tried again at T/]],
  ['a failure that was seen', { ...active(['a'], 1), state: 'Failed' }, backingOff, [/tried again at T/]],
  ['a retry', backingOff, active(['a'], 1, 2), [/attempt 2 started/, '[s] a']],
])('tells of %s', (_, before, after, lines) => {
  expect(changesBetween(operationOf(before), operationOf(after)).map(({ text }) => text)).toEqual(
    lines.map((line) => (typeof line === 'string' ? line : expect.stringMatching(line))),
  );
});

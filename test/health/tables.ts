// Helpers for tables of objects and their verdicts.
import { expect, it } from 'vitest';
import { healthOf } from '../../lib/health/health.ts';

export const NOW = Date.parse('2030-01-01T01:00:00Z');
export const LONG_AGO = '2030-01-01T00:50:00Z';
export const JUST_NOW = '2030-01-01T00:59:00Z';

/** Conditions, each written `Type=Status`, then its reason and when it began. */
export const having = (...conditions) => ({
  conditions: conditions.map((text) => {
    const [type, status, reason, lastTransitionTime] = text.split(/[= ]/);
    return { type, status, reason, lastTransitionTime };
  }),
});

/**
 * Defines a test for each case: a title, the expected health, the object, and optionally a part of
 * the expected message.
 */
export function judges(apiVersion, kind, cases) {
  it.each(cases)(`finds a ${kind} that %s to be %s`, (_, health, { metadata, ...body }, message = '') => {
    const verdict = healthOf({ apiVersion, kind, metadata: { generation: 2, ...metadata }, ...body }, NOW);
    expect(verdict).toMatchObject({ health, message: expect.stringContaining(message) });
  });
}

// From what happened to each object, to the conditions and the one sentence that status shows.
import * as z from 'zod';
import { type ConditionUpdate, conditionSchema, mergeConditions } from '../core/conditions.ts';
import { messageOf, PermanentError } from '../core/errors.ts';
import { reasonOf } from '../core/outcome.ts';
import { bounded, counted, firstOf } from '../core/text.ts';
import type { Applied } from './apply.ts';
import { byIdentity, describe, type Identifier, identifierSchema, identityOf } from './identity.ts';

export const manifestConditionsSchema = z.array(
  z.object({
    identifier: identifierSchema.describe('The object.'),
    conditions: z.array(conditionSchema).describe('Applied and Available, for this object alone.'),
  }),
);

export type ManifestConditions = z.infer<typeof manifestConditionsSchema>;

export interface Trouble {
  reason: string;
  message: string;
  /** No retry can help with any part of it. */
  permanent: boolean;
}

/** Beyond this many troubled objects each keeps only the start of its message, so that status fits in etcd. */
const TOLD_IN_FULL = 20;
const SHORT_MESSAGE = 100;

/** The failures as one, in the order in which they happened: the first is the likeliest cause of the rest. */
export function troubleOf(results: readonly { identifier: Identifier; error?: unknown }[]): Trouble | undefined {
  const failures = results.filter(({ error }) => error !== undefined);
  if (!failures[0]) return undefined;
  const sentences = failures.map(({ identifier, error }) =>
    identifier.kind && identifier.name ? `${describe(identifier)}: ${messageOf(error)}` : messageOf(error),
  );
  return {
    reason: reasonOf(failures[0].error),
    message: firstOf(sentences),
    permanent: failures.every(({ error }) => error instanceof PermanentError),
  };
}

/** `Applied` and `Available`, for one object or for all. */
export function conditionsOf(results: readonly Applied[]): [applied: ConditionUpdate, available: ConditionUpdate] {
  const trouble = troubleOf(results);
  const applied = trouble
    ? { type: 'Applied', status: false, reason: trouble.reason, message: trouble.message }
    : {
        type: 'Applied',
        status: true,
        reason: 'Applied',
        message: results.length === 1 ? '' : `${counted(results.length, 'object')} applied.`,
      };

  const unready = results.flatMap(({ identifier, health }) =>
    health && health.health !== 'Ready' ? { identifier, ...health } : [],
  );
  const worst = unready.find(({ health }) => health === 'Failed') ?? unready[0];
  if (worst) {
    const message = firstOf(unready.map((each) => `${describe(each.identifier)}: ${each.message}`));
    return [applied, { type: 'Available', status: false, reason: worst.health, message }];
  }
  return [applied, trouble ? UNKNOWN_AVAILABILITY : { type: 'Available', status: true, reason: 'Available' }];
}

export const UNKNOWN_AVAILABILITY: ConditionUpdate = { type: 'Available', status: 'Unknown', reason: 'NotApplied' };

export function manifestConditionsOf(
  results: readonly Applied[],
  earlier: ManifestConditions | undefined,
  generation: number,
): ManifestConditions {
  const before = Map.groupBy(earlier ?? [], ({ identifier }) => identityOf(identifier));
  const now = Date.now();
  let troubled = 0;
  return results
    .toSorted((a, b) => byIdentity(a.identifier, b.identifier))
    .map((result) => {
      const cut = result.health?.health !== 'Ready' && ++troubled > TOLD_IN_FULL;
      const updates = conditionsOf([result]).map((update) =>
        cut ? { ...update, message: bounded(update.message ?? '', SHORT_MESSAGE) } : update,
      );
      // A duplicate shares its identity with the original, and each keeps its own transition times.
      const conditions = before.get(identityOf(result.identifier))?.shift()?.conditions;
      return { identifier: result.identifier, conditions: mergeConditions(conditions, updates, generation, now) };
    });
}

// Decides which changes have to wait. Pure.
//
// Only a new or changed manifest is ever held. An object that has its manifest is still compared and
// corrected, so that a failing wave or hook does not suspend the repair of drift.
import { findCondition } from '../../api/conditions.ts';
import { describeIdentifier, type Identifier, isCrd, isNamespace } from '../manifests/identity.ts';
import { HELD, type Skip } from '../status/entry.ts';
import type { ManifestCondition } from '../status/schema.ts';

export interface WaveMember {
  identifier: Identifier;
  wave: number;
  /** Undefined if no pass has reached it. */
  entry?: ManifestCondition | undefined;
}

/** Something other than a wave that changes wait for. */
export interface Gate {
  /** Completes the sentence "it waits for …". */
  waitsFor: string;
  /** The changes in later waves are held. */
  afterWave: number;
  /** The objects that may be written regardless of this gate and of the waves. */
  exempt?: ReadonlySet<Identifier> | undefined;
}

export function isApplied({ entry }: WaveMember): boolean {
  return findCondition(entry?.conditions, 'Applied')?.status === 'True';
}

/** The first object that is not applied and available. `members` are in the order of their waves. */
export function findUnreadyWave(members: readonly WaveMember[]): WaveMember | undefined {
  return members.find(
    (member) => !isApplied(member) || findCondition(member.entry?.conditions, 'Available')?.status !== 'True',
  );
}

export function holdFor(
  { identifier, wave }: WaveMember,
  unready: WaveMember | undefined,
  gate: Gate | undefined,
): Skip | undefined {
  if (gate?.exempt?.has(identifier)) return undefined;
  if (gate && wave > gate.afterWave) return { reason: HELD, message: `it waits for ${gate.waitsFor}.` };
  if (!unready || wave <= unready.wave) return undefined;
  return { reason: HELD, message: `it waits for ${describeIdentifier(unready.identifier)} in wave ${unready.wave}.` };
}

/** Whether a hook may need the object in order to be created at all. */
export function mayHostHooks(identifier: Identifier): boolean {
  return isNamespace(identifier) || isCrd(identifier);
}

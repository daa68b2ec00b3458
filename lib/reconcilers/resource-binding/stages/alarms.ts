// What a stage's CloudWatch alarms say about it, and what to ask about them next. Pure.
import { type AlarmState, fingerprintOfAlarms } from '../../../api/alarms.ts';
import { firstOf } from '../../../api/index.ts';
import { hashOf } from '../../../apply/index.ts';
import type { RolloutStage } from './assign.ts';
import type { AlarmReading } from './schema.ts';

/** A reading that is older than this opens no gate, as when a pause has come between. */
const MAX_AGE_MS = 5 * 60_000;

/** The alarms that a stage wants watched. `questions.ts` turns this into a question. */
export interface AlarmWatch extends Pick<AlarmReading, 'scope' | 'purpose'> {
  names: string[];
  since: string;
  /** The states that are known already. Without them, an answer is wanted at once. */
  known: string | undefined;
  /** When an answer is wanted even if nothing has changed. */
  answerBy?: number | undefined;
  /** Whether clusters are changing, so that another question will soon replace this one. */
  isBrief?: boolean;
}

export interface AlarmVerdict {
  /** Undefined until the alarms have been read for this stage and revision. */
  reading: AlarmReading | undefined;
  isFresh: boolean;
  /** The alarms that began to fire during the stage, even if they are quiet again. The latest comes first. */
  fired: AlarmState[];
  /** The alarms that are not known to be quiet. */
  unquiet: AlarmState[];
  watch: AlarmWatch;
}

export function judgeAlarms(
  stage: RolloutStage,
  { revision, startedAt }: { revision: string; startedAt: string | undefined },
  last: AlarmReading | 'unavailable' | undefined,
  now: number,
): AlarmVerdict {
  const { alarms: names } = stage;
  const scope = hashOf(revision, stage.name, names);
  const time = new Date(now).toISOString();
  const error = 'the config has no rolloutAlarms. Set rolloutAlarms.prefixes there, and deploy.';
  const given = last === 'unavailable' ? unreadable({ scope, purpose: '', names }, error, now) : last;
  const reading = given?.scope === scope ? given : undefined;
  const states = reading?.states ?? [];
  const firedAtOf = ({ firedAt = '' }: AlarmState): number => Date.parse(firedAt);
  return {
    reading,
    isFresh: now - Date.parse(reading?.readAt ?? '') <= MAX_AGE_MS,
    fired: states
      .filter((alarm) => firedAtOf(alarm) >= Date.parse(startedAt ?? ''))
      .sort((a, b) => firedAtOf(b) - firedAtOf(a)),
    unquiet: states.filter(({ state }) => state !== 'Quiet'),
    watch: { scope, purpose: 'watch', names, since: startedAt ?? time, known: reading && fingerprintOfAlarms(states) },
  };
}

export function unreadable(
  { scope, purpose, names }: Pick<AlarmWatch, 'scope' | 'purpose' | 'names'>,
  error: string,
  now: number,
): AlarmReading {
  const states = names.map((name): AlarmState => ({ name, state: 'Unreadable', error }));
  return { scope, purpose, readAt: new Date(now).toISOString(), states };
}

export function describeFired(alarms: readonly AlarmState[]): string {
  return firstOf(alarms.map(({ name, firedAt }) => `The alarm ${JSON.stringify(name)} fired at ${firedAt}.`));
}

/** Why alarms that have not fired during the stage hold it all the same. */
export function describeUnquiet(alarms: readonly AlarmState[]): string {
  const causeOf = ({ state, error }: AlarmState): string => {
    if (state === 'Unreadable') return `cannot be read: ${error}`;
    if (state === 'Firing')
      return 'was firing already, and must go quiet. To go on regardless, take it out of the stage.';
    return "does not exist in the deployment's account and region. Create it, or correct its name.";
  };
  return firstOf(alarms.map((alarm) => `The alarm ${JSON.stringify(alarm.name)} ${causeOf(alarm)}`));
}

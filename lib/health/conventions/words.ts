// What the words in a status mean. Operators share no schema for phases, reasons and condition
// types, but they draw on one small vocabulary, so `ReconcileFailed`, `reconcile_failed` and
// "Reconcile failed" are all read the same way.

/** `busy` means that a change is in progress, or that the good state has not been reached yet. */
export type Meaning = 'bad' | 'paused' | 'busy' | 'good';

function setOf(words: string): ReadonlySet<string> {
  return new Set(words.trim().split(/\s+/));
}

const BAD = setOf(`
  abort aborted backoff broken canceled cancelled conflict conflicted corrupt corrupted crash crashed crashing
  critical dead degraded denied err erroneous error errored errors exceeded expired fail failed failing failure
  failures fatal fault faulted faulty forbidden incompatible incorrect insufficient invalid lost misconfigured
  mismatch noncompliant orphan orphaned red refused rejected revoked stalled stuck terminal timedout timeout
  unauthorized unhealthy unrecoverable unschedulable unsuccessful unsupported`);

const PAUSED = setOf('halted hibernated hibernating pause paused stopped suspended');

const BUSY = setOf(`
  blocked disconnected down incomplete inconclusive init inprogress missing new notready offline outdated outofdate
  outofsync partial partially progress queued requested restart stale submitted terminated unavailable unbound
  uninitialized unknown unreachable unready unresolved unsynced wait warn warning yellow`);

const GOOD = setOf(`
  accepted active admitted applied approved attached available bound complete completed compliant configured
  connected created current deployed done enabled established finished generated green healthy initialized
  installed issued launched normal ok online operational passed programmed provisioned published ready reconciled
  registered resolved running scheduled serving stable started succeed succeeded success successful successfully
  synced synchronized up updated uptodate valid validated verified`);

/** Most words in -ing name a change that is under way. These name a steady state, or a thing. */
const STEADY = setOf(`
  accepting alerting auditing autoscaling backing balancing billing binding caching enforcing existing following
  forwarding leading listening logging mapping messaging monitoring networking operating peering polling receiving
  replicating reporting routing running serving setting sharding streaming string tracing watching working`);

const NEGATIONS = setOf('cannot no non not unable without');

/**
 * Splits CamelCase, snake_case or a sentence into lower-case words. A phrase such as "timed out"
 * becomes one word.
 */
export function wordsOf(text: string): string[] {
  // Only the beginning is read, since a status field can be very long.
  return text
    .slice(0, 200)
    .replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, ' ')
    .toLowerCase()
    .replace(/[^a-z]+/g, ' ')
    .replace(/\b(back off|timed? out|up to date|out of (date|sync))\b/g, (phrase) => phrase.replaceAll(' ', ''))
    .split(' ')
    .filter(Boolean);
}

export function meaningOfWord(word: string): Meaning | undefined {
  if (BAD.has(word)) return 'bad';
  if (PAUSED.has(word)) return 'paused';
  if (GOOD.has(word)) return 'good';
  return BUSY.has(word) || (word.endsWith('ing') && !STEADY.has(word)) ? 'busy' : undefined;
}

export function isNegated(words: readonly string[]): boolean {
  return words.some((word) => NEGATIONS.has(word));
}

/** The meaning of a phase or a reason. The worst of its words counts, so `UpdateFailed` is bad. */
export function meaningOf(text: string): Meaning | undefined {
  const words = wordsOf(text);
  const meanings = words.map((word, index): Meaning | undefined => {
    const meaning = meaningOfWord(word);
    const before = words.slice(Math.max(index - 2, 0), index);
    if (!isNegated(before)) return meaning;
    // After a negation: `NotReady` and `NotFound` mean busy, and `NoErrors` and `NotPaused` mean
    // nothing.
    return meaning === 'good' || (meaning === undefined && !before.includes('no')) ? 'busy' : undefined;
  });
  // In `ProvisioningSucceeded`, the last word says that the change which the first one names is over.
  const over = /^(completed?|done|finished|succeeded|success|successful|successfully)$/.test(words.at(-1) ?? '');
  if (over && meanings.at(-1) === 'good' && !meanings.includes('bad') && !meanings.includes('paused')) return 'good';
  return (['bad', 'paused', 'busy', 'good'] as const).find((meaning) => meanings.includes(meaning));
}

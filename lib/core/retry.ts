// The retry protocol. Its only memory is `status.retry`, and its whole logic is `decide`.

import { MESSAGE_LIMIT } from '../api/conditions.ts';
import type { Key } from '../api/key.ts';
import type { Outcome } from '../api/outcome.ts';
import type { Retry } from '../api/runtime-status.ts';
import { bounded } from '../api/values/text.ts';
import { FALLBACK_PERIOD_MS, nextCheck, nextSlot } from './schedule.ts';

export interface RetryPolicy {
  maxAttempts: number;
  /** Undefined when scheduled redrive is off. */
  redriveEveryMs: number | undefined;
  /** Undefined when the sweep is off. */
  sweepEveryMs: number | undefined;
}

export interface Situation {
  key: Key;
  outcome: Outcome;
  /** `status.retry`, if it was recorded for the generation that was just reconciled. */
  retry: Retry | undefined;
  /** The `nextAt` of every retry timer and dead letter among this reconcile's wakes. */
  tokens: readonly string[];
  /** A wake was sent for a failure whose status write never landed, and the next may well not land either. */
  unwritable: boolean;
  now: number;
  /** From 0 up to 1. */
  jitter: number;
}

/** What to send before status is written, and what `status.retry` becomes. */
export type RetryDecision =
  | { send: 'nothing'; retry: Retry | undefined }
  | { send: 'check'; retry: undefined; dueAt: number }
  | { send: 'retry'; retry: Retry }
  | { send: 'deadLetter'; retry: Retry };

const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 15 * 60_000;
/** A day short of the longest that SQS keeps a message. */
const LETTER_LIFE_MS = 13 * 24 * 3_600_000;

/**
 * Guarantees that a failing object has exactly one live retry: the timer or dead letter that carries the recorded
 * `nextAt`. Assumes that the caller sends first and writes status second, and reconciles one object at a time.
 */
export function decideRetry(situation: Situation, policy: RetryPolicy): RetryDecision {
  const { key, outcome, retry, tokens, unwritable, now, jitter } = situation;
  if (outcome.type !== 'failed') return checkAgain(situation, policy);

  const counts = !retry || tokens.includes(retry.nextAt) || !(Date.parse(retry.nextAt) > now);
  if (!counts) return { send: 'nothing', retry };

  const attempts = (retry?.attempts ?? 0) + 1;
  const after = (delayMs: number): Retry => ({
    attempts,
    nextAt: new Date(now + delayMs).toISOString(),
    lastError: bounded(outcome.message, MESSAGE_LIMIT),
  });
  // With no record every failure counts, and each would start another chain of timers or leave another letter.
  if (unwritable) return { send: 'retry', retry: after(nextSlot(key, FALLBACK_PERIOD_MS, now) - now) };
  if (attempts >= policy.maxAttempts) {
    // Any sooner, and sweeps would pile up letters. Never, and a discarded letter's alarm would not come back.
    return { send: 'deadLetter', retry: after(Math.min(2 * (policy.redriveEveryMs ?? Infinity), LETTER_LIFE_MS)) };
  }
  // Jitter shortens, because SQS delays by whole seconds and would make 2 s of 1.1 s.
  const backoff = Math.min(FIRST_BACKOFF_MS * 2 ** (attempts - 1), MAX_BACKOFF_MS) * (1 - jitter / 4);
  return { send: 'retry', retry: after(Math.max(backoff, Math.min(outcome.retryAfterMs ?? 0, MAX_BACKOFF_MS))) };
}

function checkAgain({ key, outcome, now }: Situation, { sweepEveryMs = Infinity }: RetryPolicy): RetryDecision {
  const asked = outcome.type === 'failed' ? undefined : nextCheck(key, outcome, now);
  const dueAt = asked ?? (outcome.type === 'waiting' ? nextSlot(key, FALLBACK_PERIOD_MS, now) : undefined);
  // A sweep will come first, and that reconcile asks again.
  if (dueAt === undefined || dueAt - now > 2 * sweepEveryMs) return { send: 'nothing', retry: undefined };
  return { send: 'check', retry: undefined, dueAt };
}

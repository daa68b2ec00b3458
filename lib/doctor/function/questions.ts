// What the commands ask of a function by invoking it. Only a function can say what its own role and network allow, and
// whoever is on call may have no way into a cluster at all.
import type { Answers } from './answers.ts';

export type Topic = keyof Answers;
export type Question<T extends Topic = Topic> = { outrigger: T } & Parameters<Answers[T]>[0];
export type Answer<T extends Topic> = Awaited<ReturnType<Answers[T]>>;

export function isQuestion(event: unknown): event is Question {
  return typeof event === 'object' && event !== null && 'outrigger' in event;
}

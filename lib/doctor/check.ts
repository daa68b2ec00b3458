import type { Settings } from '../core/settings.ts';
import type { Sqs } from '../queue/sqs.ts';
import type { AnswerTo, ByCluster, Question, Topic } from './function/questions.ts';

/** In the order in which they are checked. A broken one often explains those after it. */
export const HOPS = [
  'config',
  'queues',
  'brake',
  'functions',
  'credentials',
  'crds',
  'rbac',
  'heartbeat',
  'probe',
] as const;

export interface CheckResult {
  hop: (typeof HOPS)[number];
  /** The queue, function or cluster. */
  subject: string;
  /** `unknown` is a check that could not be made, and `skipped` one that does not apply or that an earlier fault bars. */
  status: 'ok' | 'warning' | 'broken' | 'unknown' | 'skipped';
  detail: string;
  fix?: string;
}

export type Verdict = Omit<CheckResult, 'hop' | 'subject'>;

/** A deployment's functions, by their part: `relay`, `sweep`, `reconcile-work`. */
export interface FunctionClient {
  nameOf(part: string): string;
  ask<T extends Topic>(part: string, question: Question<T>): Promise<AnswerTo<T>>;
}

/** The deployment that is being checked. */
export interface CheckedDeployment {
  settings: Settings;
  stack: { name: string; status: string } | undefined;
  sqs: Sqs;
  functions: FunctionClient;
  /** An `outrigger` command for this deployment. */
  command(...words: string[]): string;
  /** An `aws` command for its account and region. */
  aws(...words: string[]): string;
}

export const ok = (detail: string): Verdict => ({ status: 'ok', detail });
export const skipped = (detail: string): Verdict => ({ status: 'skipped', detail });
export const warning = (detail: string, fix: string): Verdict => ({ status: 'warning', detail, fix });
export const broken = (detail: string, fix: string): Verdict => ({ status: 'broken', detail, fix });
export const unknown = (detail: string, fix: string): Verdict => ({ status: 'unknown', detail, fix });

/** Few enough for one invocation to finish even when none of them answers. */
const CLUSTERS_PER_QUESTION = 25;

/** Puts one question about any number of clusters. */
export async function aboutEach<T>(
  clusters: readonly string[],
  ask: (clusters: string[]) => Promise<ByCluster<T>>,
): Promise<ByCluster<T>> {
  const answers: ByCluster<T> = {};
  // One after another, so as not to take the concurrency that reconciles need.
  for (let from = 0; from < clusters.length; from += CLUSTERS_PER_QUESTION)
    Object.assign(answers, await ask(clusters.slice(from, from + CLUSTERS_PER_QUESTION)));
  return answers;
}

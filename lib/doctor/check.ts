// What all of doctor's checks share: the deployment that they check, and the results that they give.
import type { Settings } from '../core/settings.ts';
import type { Sqs } from '../queue/sqs.ts';
import type { AnswerTo, ByCluster, Question, Topic } from './function/questions.ts';

/**
 * The links of the chain from a change to its reconcile, in the order in which they are reported. A
 * broken one often explains those after it. These values are in doctor's JSON output, where `brake`
 * is the fleet pause.
 */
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
  /**
   * `unknown` is for a check that could not be made. `skipped` is for one that does not apply, or
   * that an earlier fault prevents.
   */
  status: 'ok' | 'warning' | 'broken' | 'unknown' | 'skipped';
  detail: string;
  fix?: string;
}

/** What a check concluded, without what it was about. */
export type CheckVerdict = Omit<CheckResult, 'hop' | 'subject'>;

/** Invokes a deployment's functions. A `part` is a name such as `relay`, `sweep` or `reconcile-work`. */
export interface FunctionClient {
  nameOf(part: string): string;
  ask<T extends Topic>(part: string, question: Question<T>): Promise<AnswerTo<T>>;
}

/** The deployment that is being checked. */
export interface CheckedDeployment {
  settings: Settings;
  /** The CloudFormation stack. The embedded stack has none. */
  stack: { name: string; status: string } | undefined;
  sqs: Sqs;
  functions: FunctionClient;
  /** The text of an `outrigger` command for this deployment, to give as advice. */
  command(...words: string[]): string;
  /** The text of an `aws` command for its account and region, to give as advice. */
  aws(...words: string[]): string;
}

export const ok = (detail: string): CheckVerdict => ({ status: 'ok', detail });
export const skipped = (detail: string): CheckVerdict => ({ status: 'skipped', detail });
export const warning = (detail: string, fix: string): CheckVerdict => ({ status: 'warning', detail, fix });
export const broken = (detail: string, fix: string): CheckVerdict => ({ status: 'broken', detail, fix });
export const inconclusive = (detail: string, fix: string): CheckVerdict => ({ status: 'unknown', detail, fix });

/** Few enough for one invocation to finish even when none of them answers. */
const CLUSTERS_PER_QUESTION = 25;

/** Asks one question about any number of clusters, a few clusters to each invocation. */
export async function askInChunks<T>(
  clusters: readonly string[],
  ask: (clusters: string[]) => Promise<ByCluster<T>>,
): Promise<ByCluster<T>> {
  const answers: ByCluster<T> = {};
  // The invocations run one after another, so as not to use up the concurrency that reconciles need.
  for (let from = 0; from < clusters.length; from += CLUSTERS_PER_QUESTION)
    Object.assign(answers, await ask(clusters.slice(from, from + CLUSTERS_PER_QUESTION)));
  return answers;
}

// The record of a run: which hooks have run for one change to a cluster's content. It is a stored
// format. Pure.
import * as z from 'zod';
import { HOOK_OCCASIONS, HOOK_PHASES, type HookOccasion, type HookPhase } from '../manifests/timing.ts';

const progressSchema = z.object({
  done: z.int().describe('How many of its steps have succeeded.'),
  started: z.boolean().optional().describe('Whether the objects of the next step have been created.'),
  failure: z
    .object({
      hook: z.int().describe('Which hook of that step has failed, counting from 0.'),
      message: z.string().describe('Why.'),
    })
    .optional()
    .describe('Set if the next step has failed.'),
  retries: z.int().optional().describe('How often a user has asked for that step to run again.'),
  closed: z.boolean().optional().describe('Whether all steps have succeeded, and the delete policies are carried out.'),
});

export const hookRunSchema = z.object({
  content: z.string().describe('A hash of the content.'),
  run: z.int().describe('Counts the runs, so that going back to earlier content runs its hooks again.'),
  occasion: z.enum(HOOK_OCCASIONS).describe('Which hooks the run has.'),
  phases: z
    .object(
      Object.fromEntries(
        HOOK_PHASES.map((phase) => [phase, progressSchema.optional().describe('How far this phase has come.')]),
      ) as Record<HookPhase, z.ZodOptional<typeof progressSchema>>,
    )
    .describe('The phases that have begun.'),
  finished: z.boolean().optional().describe('Whether the run is over. No hook runs until the content changes.'),
});

export type HookRun = z.output<typeof hookRunSchema>;
export type PhaseProgress = z.output<typeof progressSchema>;

/** What a user may ask for a step that has failed. */
export type FailureAnswer = 'retry' | 'skip';

export function newRun(earlier: HookRun | undefined, content: string, occasion: HookOccasion): HookRun {
  return { content, run: (earlier?.run ?? 0) + 1, occasion, phases: {} };
}

/** The run with every failed step set to run again, or counted as a success. */
export function withAnswer(run: HookRun, answer: FailureAnswer): HookRun {
  const phases = Object.entries(run.phases).map(([phase, progress]) => {
    if (!progress?.failure) return [phase, progress];
    const { done, retries = 0 } = progress;
    return [phase, answer === 'skip' ? { done: done + 1 } : { done, retries: retries + 1 }];
  });
  return { ...run, phases: Object.fromEntries(phases) };
}

/** The annotation on a hook's object, by which it is told from that of any other run, phase or try. */
export function runMarkOf({ content, run, phases }: HookRun, phase: HookPhase): string {
  return [content, run, phase, phases[phase]?.retries ?? 0].join('.');
}

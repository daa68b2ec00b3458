import type { HookRun } from '../hooks/record.ts';
import { type HookObject, stepsOf } from '../hooks/steps.ts';
import type { HookPhase } from '../manifests/timing.ts';
import type { HookPreview } from './schema.ts';

/** The hooks that a run still has before it if nothing fails, in their order. */
export function previewHooks(hooks: readonly HookObject[], { occasion, phases, finished }: HookRun): HookPreview[] {
  if (finished) return [];
  const due: HookPhase[] = occasion === 'delete' ? ['preDelete', 'postDelete'] : ['pre', 'sync', 'applied', 'ready'];
  return due.flatMap((phase) =>
    stepsOf(hooks, phase, occasion)
      .slice(phases[phase]?.done ?? 0)
      .flatMap((step) => step.hooks.map(({ identifier }) => ({ ...identifier, phase }))),
  );
}

// Puts the hooks of a phase in order. Pure.
import { compareText } from '../../api/values/text.ts';
import { groupKindOf, type Identifier } from '../manifests/identity.ts';
import { inApplyOrder } from '../manifests/order.ts';
import type { DesiredObject, PlannedObject } from '../manifests/plan.ts';
import type { Hook, HookOccasion, HookPhase } from '../manifests/timing.ts';

export type HookObject = DesiredObject & { hook: Hook };

/** Hooks that are created together, in this order. All must succeed before the next step begins. */
export interface HookStep {
  wave: number;
  hooks: HookObject[];
}

export function isHookObject(object: PlannedObject): object is HookObject {
  return object.error === undefined && object.hook !== undefined;
}

export function isJobOrPod(identifier: Identifier): boolean {
  return ['Job.batch', 'Pod'].includes(groupKindOf(identifier));
}

/**
 * Argo CD runs the hooks of a wave side by side. Helm runs those of one weight in turn, by name, and
 * waits only for Jobs and Pods. So each of Helm's Jobs and Pods is a step, and the other objects of
 * its weight, such as its account, are created in the first of them.
 */
export function stepsOf(hooks: readonly HookObject[], phase: HookPhase, occasion: HookOccasion): HookStep[] {
  const due = hooks
    .filter(({ hook }) => hook.triggers.some((each) => each.phase === phase && (each.only ?? occasion) === occasion))
    .sort((a, b) => a.wave - b.wave || compareText(a.identifier.name, b.identifier.name));
  return [...Map.groupBy(due, ({ wave }) => wave)].flatMap(([wave, members]) => {
    const inTurn = members.filter(({ hook, identifier }) => hook.tool === 'Helm' && isJobOrPod(identifier));
    const together = inApplyOrder(
      members.filter((member) => !inTurn.includes(member)),
      ({ identifier }) => identifier,
    );
    const groups = [[...together, ...inTurn.slice(0, 1)], ...inTurn.slice(1).map((hook) => [hook])];
    return groups.map((group) => ({ wave, hooks: group }));
  });
}

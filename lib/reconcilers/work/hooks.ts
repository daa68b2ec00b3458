// Starts or resumes the hooks of a Work: those of an install or an upgrade, and those of its deletion.
import {
  type ApplyContext,
  chooseRun,
  Delivery,
  type HookObject,
  HookObjects,
  HookRunner,
  newRun,
  type PlannedObject,
  stepsOf,
  throwIfPassMustEnd,
} from '../../apply/index.ts';
import type { WorkLedger } from './ledger.ts';
import type { WorkSpec } from './resource.ts';

export interface HookSetting {
  applyContext: ApplyContext;
  spec: WorkSpec;
  ledger: WorkLedger;
  hooks: readonly HookObject[];
}

/** Whether hooks may be due for the content with this hash, and their run has not begun. */
export function isRunDue({ ledger, hooks }: HookSetting, content: string): boolean {
  const canRun = hooks.some(({ hook }) => hook.triggers.length > 0);
  return (canRun || ledger.run !== undefined) && ledger.run?.content !== content;
}

/** Undefined if no hook is left to run for this content. `objects` are all that are not hooks. */
export async function resumeDelivery(
  setting: HookSetting,
  content: string,
  objects: readonly PlannedObject[],
): Promise<Delivery | undefined> {
  const { applyContext, spec, ledger, hooks } = setting;
  if (!ledger.run && !isRunDue(setting, content)) return undefined;
  await ledger.takeAnswer();
  const { generation, inventory, entries, run: earlier } = ledger;
  const run = await chooseRun(applyContext, spec, { content, hooks, objects, earlier, generation, inventory, entries });
  if (run !== earlier) await ledger.saveRun(run);
  if (inventory.length === 0 && (run.finished || Object.keys(run.phases).length > 0)) await recoverInventory(setting);
  return run.finished ? undefined : new Delivery(applyContext, new HookRunner(applyContext, spec, hooks, run, ledger));
}

/** Undefined if the Work has no hook for its deletion. */
export async function resumeDeletion({
  applyContext,
  spec,
  ledger,
  hooks,
}: HookSetting): Promise<HookRunner | undefined> {
  if (stepsOf(hooks, 'preDelete', 'delete').length + stepsOf(hooks, 'postDelete', 'delete').length === 0)
    return undefined;
  await ledger.takeAnswer();
  const run = ledger.run?.occasion === 'delete' ? ledger.run : newRun(ledger.run, 'deleted', 'delete');
  if (run !== ledger.run) await ledger.saveRun(run);
  return new HookRunner(applyContext, spec, hooks, run, ledger);
}

/** A Work that has lost its status lists again what its hooks have left, so that it is pruned one day. */
async function recoverInventory({ applyContext, spec, ledger, hooks }: HookSetting): Promise<void> {
  const objects = new HookObjects(applyContext, spec);
  const left = [];
  for (const hook of hooks) {
    const isLeft = await objects.isLeftOver(hook).catch((error: unknown) => throwIfPassMustEnd(applyContext, error));
    if (isLeft) left.push(hook.identifier);
  }
  await ledger.addToInventory(left);
}

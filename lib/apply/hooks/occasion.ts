// Decides whether the present content needs a new run of hooks, and whether that is an install or an
// upgrade.
import { isStatus } from '../../api/errors.ts';
import { isOwnedBy } from '../../api/key.ts';
import { type ApplyContext, type ApplyPolicy, readNamespaceState } from '../context.ts';
import { isDeletable } from '../manifests/annotations.ts';
import { identityOf } from '../manifests/identity.ts';
import type { DesiredObject, PlannedObject } from '../manifests/plan.ts';
import { mapByRank } from '../scheduling.ts';
import type { InventoryEntry, ManifestCondition } from '../status/schema.ts';
import { appliedStateOf } from '../sync/applied-state.ts';
import { isJobWithTtl } from '../sync/job.ts';
import { type HookRun, newRun } from './record.ts';
import { type HookObject, stepsOf } from './steps.ts';

/** How many objects are read to find out what a cluster has. More would not fit one invocation. */
const SURVEY_LIMIT = 1000;

export interface RunInputs {
  /** A hash of the present content. */
  content: string;
  hooks: readonly HookObject[];
  /** The objects that are not hooks. */
  objects: readonly PlannedObject[];
  /** The Work's last run, if it has a record of one. */
  earlier: HookRun | undefined;
  generation: number;
  inventory: readonly InventoryEntry[];
  entries: readonly ManifestCondition[];
}

/** The run for the present content. It is `earlier` itself if the content has not changed. */
export async function chooseRun(context: ApplyContext, policy: ApplyPolicy, inputs: RunInputs): Promise<HookRun> {
  const { content, hooks, earlier, generation, inventory, entries } = inputs;
  if (earlier?.content === content) {
    // A Work without a status has been restored from a backup. Its record still holds, unless its
    // cluster was lost together with the hub.
    const isRestored = earlier.finished && inventory.length + entries.length === 0;
    const found = isRestored ? await survey(context, policy, inputs.objects) : [];
    return found.length > 0 && !found.some(({ exists }) => exists) ? newRun(earlier, content, 'install') : earlier;
  }
  if (earlier && (earlier.finished || earlier.occasion !== 'install')) return newRun(earlier, content, 'upgrade');

  // Outrigger's first release refused Helm's hooks, and applied Argo CD's like any object. Upgrading
  // Outrigger changes no content, and so must run neither.
  const finished: HookRun = { ...newRun(earlier, content, 'upgrade'), finished: true };
  const identities = new Set(hooks.map(({ identifier }) => identityOf(identifier)));
  const isFromFirstRelease = ({ identifier, hook, conditions }: ManifestCondition): boolean =>
    !hook && conditions[0]?.observedGeneration === generation && identities.has(identityOf(identifier));
  if (!earlier && entries.some(isFromFirstRelease)) return finished;

  const found = await survey(context, policy, inputs.objects);
  // A Work with neither a record nor an inventory, whose objects all have its manifests, has been
  // created again, as when a hub is rebuilt from Git.
  const hasAll = found.length > 0 && found.every(({ isCurrent }) => isCurrent);
  if (!earlier && inventory.length === 0 && hasAll && found.some(({ isInstalled }) => isInstalled)) return finished;
  // An install whose first hooks never succeeded is still to be done, whatever it has created.
  const isInstallPending = earlier && !earlier.phases.pre?.closed && stepsOf(hooks, 'pre', 'install').length > 0;
  const isInstalled = found.some((each) => each.isInstalled) && !isInstallPending;
  return newRun(earlier, content, isInstalled ? 'upgrade' : 'install');
}

interface Finding {
  exists: boolean;
  /** It exists, and is of a kind that an uninstall would have removed. */
  isInstalled: boolean;
  /** It is ours, and has its present manifest. */
  isCurrent: boolean;
}

async function survey(
  context: ApplyContext,
  policy: ApplyPolicy,
  objects: readonly PlannedObject[],
): Promise<Finding[]> {
  const { owner, target, now } = context;
  const lasting = objects.filter(
    (object): object is DesiredObject => object.error === undefined && !isJobWithTtl(object.identifier, object.draft),
  );
  // The last are taken, since they are applied last, and so show whether the rest have been.
  return mapByRank(lasting.slice(-SURVEY_LIMIT), async (desired) => {
    const { kind, identifier } = desired;
    const live = await (kind && target.asAccount.get(kind, identifier))?.catch(async (error: unknown) => {
      // The rights in a namespace often come with that namespace. Any other refusal proves nothing.
      const isTooEarly = isStatus(error, 403) && identifier.namespace && !(await hasNamespace(context, identifier));
      if (!isTooEarly) throw error;
    });
    if (!kind || !live) return { exists: false, isInstalled: false, isCurrent: false };
    const { unchanged } = appliedStateOf({ owner, policy, desired, kind, live, previous: {}, now: now() });
    // Every namespace has this account from the start.
    const isGiven = identifier.kind === 'ServiceAccount' && identifier.name === 'default';
    return {
      exists: !isGiven && identifier.kind !== 'Namespace',
      isInstalled: !isGiven && isDeletable(identifier, live.metadata),
      isCurrent: unchanged || (identifier.kind === 'Namespace' && !isOwnedBy(live.metadata, owner)),
    };
  });
}

async function hasNamespace(context: ApplyContext, { namespace }: { namespace: string }): Promise<boolean> {
  return (await readNamespaceState(context, namespace)) !== 'gone';
}

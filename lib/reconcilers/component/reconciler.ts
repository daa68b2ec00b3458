import {
  type Context,
  defineReconciler,
  failed,
  failedForGood,
  type Instance,
  messageOf,
  type Outcome,
  ready,
  waiting,
} from '../../api/index.ts';
import { adoptWorks, isControlledBy, isOrphanOf } from '../owned-work/adopt.ts';
import { amendWork, nameAfter, writeWork } from '../owned-work/owned-work.ts';
import { ownCrdRule, removeWork, worksToRemove } from '../owned-work/release.ts';
import { decideRounding } from '../owned-work/rounding.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { Work } from '../work/resource.ts';
import { assess, type Facts } from './assess.ts';
import { Component, type ComponentSpec, type ComponentStatus } from './resource.ts';

type ComponentObject = Instance<ComponentSpec, ComponentStatus>;

/** What a pass has left the Work as. */
type Done = Pick<Facts, 'work' | 'manifests'> & Pick<ComponentStatus, 'roundedIntegers'>;

export default defineReconciler(Component, {
  owns: [Work],
  rules: [ownCrdRule(Component)],
  exactIntegers: true,

  reconcile(component, context) {
    const { spec } = component;
    return report(component, context, async () => {
      const work = await claimWork(component, context);
      if (spec.managementState === 'Unmanaged')
        return { work: work && (await amendWork(context, work, { suspend: true })) };
      // One that is on its way out is made anew once it has gone.
      if (spec.managementState === 'Removed' || work?.metadata.deletionTimestamp) {
        return { work: work && (await remove(work, spec, context)) };
      }
      return install(component, work, context);
    });
  },

  async finalize(component, context) {
    const spec = { ...component.spec, managementState: 'Removed' } as const;
    const outcome = await report({ ...component, spec }, context, async () => {
      const [work] = await worksToRemove(component, Component, context, async () => {
        const own = await context.children.get(Work, workNameOf(component));
        return own ? [own] : [];
      });
      if (work && component.spec.managementState === 'Unmanaged') {
        return { work: await remove(await amendWork(context, work, { deletionPolicy: 'Keep' }), spec, context) };
      }
      return { work: work && (await remove(work, spec, context)) };
    });
    // The Work that is stuck has the retries and the dead letter. A second dead letter would say nothing new.
    return outcome.type === 'failedForGood' ? { ...outcome, type: 'waiting' } : outcome;
  },
});

function workNameOf({ metadata }: ComponentObject): string {
  return nameAfter(metadata.name, '-component');
}

/** The Component's Work, which may be one that an earlier Component of its name has left in the same cluster. */
async function claimWork(component: ComponentObject, context: Context): Promise<LiveWork | undefined> {
  const { key } = context;
  const work = await context.kube.get(Work, { namespace: key.namespace, name: workNameOf(component) });
  if (!work || isControlledBy(work, component)) return work;
  const sameCluster = (work.spec.cluster ?? key.cluster) === (component.spec.cluster ?? key.cluster);
  if (!sameCluster || !isOrphanOf(work, component, key)) return undefined;
  return (await adoptWorks(context, Component, component, [work]))[0];
}

async function install(component: ComponentObject, work: LiveWork | undefined, context: Context): Promise<Done> {
  const { serviceAccountName, manifests, allowEmpty, health } = component.spec;
  // A Work's cluster cannot change, and one that was taken back may name the cluster that the Component leaves implied.
  const { cluster } = work?.spec ?? component.spec;
  const fields = Object.entries({ cluster, serviceAccountName, manifests, allowEmpty, health });
  const wanted = Work.spec.parse(Object.fromEntries(fields.filter(([, value]) => value !== undefined)));
  const rounding = decideRounding(wanted, component.status?.roundedIntegers, [{ spec: wanted, work }]);
  const spec = rounding.specFor(wanted, work);
  return {
    work: await writeWork(context, component, work, { name: workNameOf(component), spec }),
    manifests: spec.manifests,
    roundedIntegers: rounding.record,
  };
}

async function remove(work: LiveWork, { serviceAccountName }: ComponentSpec, context: Context): Promise<LiveWork> {
  // Only now is it resumed: before its deletion, it would put back what was changed while it was Unmanaged.
  const resumed = work.metadata.deletionTimestamp ? { suspend: false, serviceAccountName } : {};
  return removeWork(context, await amendWork(context, work, resumed));
}

/** Acts on the Work, and reports all three conditions whether or not that went well. */
async function report(
  { spec, status: earlier }: ComponentObject,
  context: Context,
  act: () => Promise<Done>,
): Promise<Outcome<ComponentStatus>> {
  const done: Done & Pick<Facts, 'error'> = await act().catch((error: unknown) => {
    context.signal.throwIfAborted();
    return { work: undefined, error: messageOf(error) };
  });
  const { error, roundedIntegers } = done;
  const now = context.now();
  const { settled, degradedAt, message, ...assessed } = assess({ ...done, spec, earlier, now });
  const details = { ...assessed, status: { ...assessed.status, ...(roundedIntegers && { roundedIntegers }) } };
  if (settled) return ready(details.status, { ...details, message });
  if (degradedAt === undefined) return waiting(message, { ...details, overdue: false });
  if (now < degradedAt) {
    // A failure carries no timer, so until Degraded is due, our own errors are tried again by a check.
    const checkEvery = error ? '5s' : '30s';
    return waiting(message, { ...details, checkAt: new Date(degradedAt), checkEvery, overdue: false });
  }
  context.alert('Degraded', message);
  // The alert has raised one alarm already, and the Work goes on trying.
  return error ? failed(message, details) : failedForGood(message, { ...details, expected: true });
}

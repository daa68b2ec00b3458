import {
  applyAll,
  conditionsOf,
  type Identifier,
  identityOf,
  inventoryOf,
  manifestConditionsOf,
  type Site,
  tearDown,
  troubleOf,
  UNKNOWN_AVAILABILITY,
} from '../../apply/index.ts';
import {
  ConfigMap,
  type Context,
  CronJob,
  CustomResourceDefinition,
  DaemonSet,
  Deployment,
  defineReconciler,
  failed,
  failedForGood,
  Ingress,
  type Instance,
  Job,
  messageOf,
  Namespace,
  type Outcome,
  outcomeOfError,
  ready,
  Service,
  ServiceAccount,
  StatefulSet,
  waiting,
} from '../../index.ts';
import { Work, type WorkSpec, type WorkStatus } from './resource.ts';

type WorkObject = Instance<WorkSpec, WorkStatus>;

const CRD_NAME = 'works.outrigger.dev';
const WAY_OUT = 'To leave the objects in place instead, set spec.deletionPolicy to Keep.';

export default defineReconciler(Work, {
  impersonates: true,
  // Never Secrets: the right to watch their metadata is the right to read them.
  tracks: [ConfigMap, CronJob, DaemonSet, Deployment, Ingress, Job, Namespace, Service, ServiceAccount, StatefulSet],
  rules: [
    { apiGroups: [''], resources: ['namespaces'], verbs: ['get'] },
    {
      apiGroups: ['apiextensions.k8s.io'],
      resources: ['customresourcedefinitions'],
      resourceNames: [CRD_NAME],
      verbs: ['get'],
    },
  ],

  async reconcile(work, context) {
    try {
      return await converge(work, context);
    } catch (error) {
      // We could not look, so what the conditions last said no longer stands.
      const { reason, message } = outcomeOfError(error);
      return outcomeOfError(error, {
        conditions: [{ type: 'Applied', status: false, reason, message }, UNKNOWN_AVAILABILITY],
      });
    }
  },

  async finalize(work, context) {
    const inventory = work.status?.inventory ?? [];
    if (inventory.length === 0) return ready();
    // Deleting the CRD deletes every Work. Removing Outrigger must leave the workloads running.
    const crd = await context.kube.get(CustomResourceDefinition, { name: CRD_NAME });
    if (work.spec.deletionPolicy === 'Keep' || crd?.metadata.deletionTimestamp) {
      try {
        await tearDown(siteOf(work, context), inventory, { keepAll: true });
      } catch (error) {
        // Keep is also the way out when the cluster is gone for good.
        context.log.warn('Kept objects still carry the mark of their Work', { detail: messageOf(error) });
      }
      return ready();
    }

    try {
      const { remaining, failures, lingering } = await tearDown(siteOf(work, context), inventory);
      const status = { inventory: inventoryOf(remaining) };
      const trouble = troubleOf(failures);
      if (trouble) return failed(`${trouble.message}\n${WAY_OUT}`, { reason: trouble.reason, status });
      return lingering[0] ? waiting(lingering[0], { reason: 'Deleting', status }) : ready();
    } catch (error) {
      return { ...failed(error), message: `${messageOf(error)}\n${WAY_OUT}` };
    }
  },
});

async function converge(work: WorkObject, context: Context<WorkStatus>): Promise<Outcome<WorkStatus>> {
  const site = siteOf(work, context);
  let inventory = work.status?.inventory ?? [];
  const results = await applyAll(site, work.spec.manifests, async (identifiers: Identifier[]) => {
    if (identifiers.length === 0) return;
    inventory = inventoryOf([...inventory, ...identifiers]);
    await context.saveStatus({ inventory });
  });
  const conditions = conditionsOf(results);
  const manifestConditions = manifestConditionsOf(results, work.status?.manifestConditions, work.metadata.generation);
  const trouble = troubleOf(results);
  if (trouble) {
    // Nothing is pruned meanwhile: a broken manifest may be an object that is still wanted, or its replacement.
    const details = { reason: trouble.reason, conditions, status: { manifestConditions } };
    return (trouble.permanent ? failedForGood : failed)(trouble.message, details);
  }

  const wanted = results.map(({ identifier }) => identifier);
  const identities = new Set(wanted.map(identityOf));
  const pruned = await tearDown(
    site,
    inventory.filter((entry) => !identities.has(identityOf(entry))),
    { wanted },
  );
  const status = { manifestConditions, inventory: inventoryOf([...pruned.remaining, ...wanted]) };
  const unpruned = troubleOf(pruned.failures);
  if (unpruned) return failed(unpruned.message, { reason: unpruned.reason, conditions, status });
  if (pruned.lingering[0]) return waiting(pruned.lingering[0], { reason: 'Deleting', conditions, status });

  const [applied, available] = conditions;
  if (available.status !== true)
    return waiting(available.message ?? '', { reason: available.reason, conditions, status });
  if (results.length === 0)
    return failedForGood('spec.manifests is empty. Add a manifest, or delete the Work.', {
      reason: 'NoManifests',
      conditions,
      status,
    });
  return ready(status, { conditions, message: applied.message, checkEvery: work.spec.checkInterval });
}

function siteOf({ spec }: WorkObject, context: Context<WorkStatus>): Site {
  return { target: context.target(spec), owner: context.key, signal: context.signal, event: context.event };
}

// The reconciler of Work, which keeps a list of manifests applied in one cluster, as one service
// account.
//
// The applying itself is done by `lib/apply`. `converge.ts` is one reconcile of a live Work: it
// applies the manifests of `content.ts` and the Secrets of `secrets.ts` as `dependencies.ts` and
// `hooks.ts` allow, has `prune.ts` remove what was dropped, and has `outcome.ts` decide the result.
// `finalize.ts` handles a deleted Work, and `ledger.ts` is what both write down on the way.
// `target.ts` and `siblings.ts` give the engine its cluster and its view of the other Works, and
// `resource.ts` defines the kind. `unchanged.ts` says which objects need not be read, and `plan/`
// answers the Works that `outrigger plan` creates.
import {
  ClusterRole,
  ClusterRoleBinding,
  ConfigMap,
  CronJob,
  DaemonSet,
  Deployment,
  defineReconciler,
  Ingress,
  Job,
  Namespace,
  NetworkPolicy,
  outcomeOfError,
  PersistentVolumeClaim,
  Role,
  RoleBinding,
  Service,
  ServiceAccount,
  StatefulSet,
  waiting,
} from '../../api/index.ts';
import { unknownConditions } from '../../apply/index.ts';
import { MissingContentError } from '../bundle/store.ts';
import { converge } from './converge.ts';
import { dependencyNamesOf } from './dependencies.ts';
import { CRD_NAME, finalize } from './finalize.ts';
import { StaleWorkError } from './ledger.ts';
import { RESUME } from './outcome.ts';
import { Work } from './resource.ts';

export default defineReconciler(Work, {
  impersonates: true,
  exactIntegers: true,
  clusterOf: ({ spec }) => spec.cluster,
  // Secrets are not watched, because the right to watch their metadata is also the right to read
  // them.
  tracks: [
    ClusterRole,
    ClusterRoleBinding,
    ConfigMap,
    CronJob,
    DaemonSet,
    Deployment,
    Ingress,
    Job,
    Namespace,
    NetworkPolicy,
    PersistentVolumeClaim,
    Role,
    RoleBinding,
    Service,
    ServiceAccount,
    StatefulSet,
  ],
  watches: [{ kind: Work, reference: ({ spec }) => dependencyNamesOf(spec) }],
  rules: [
    { apiGroups: [''], resources: ['namespaces'], verbs: ['get'] },
    // To say why a workload is stuck, and to see what its pods still use.
    { apiGroups: [''], resources: ['pods'], verbs: ['list'] },
    { apiGroups: ['autoscaling'], resources: ['horizontalpodautoscalers'], verbs: ['list'] },
    // To see whether another Work wants an object that this one has dropped.
    { apiGroups: ['outrigger.dev'], resources: ['resourcebindings', 'works'], verbs: ['get', 'list'] },
    { apiGroups: ['outrigger.dev'], resources: ['bundles'], verbs: ['get', 'list'] },
    // To remove the Works that an interrupted `outrigger plan` has left.
    { apiGroups: ['outrigger.dev'], resources: ['works'], verbs: ['delete'] },
    {
      apiGroups: ['apiextensions.k8s.io'],
      resources: ['customresourcedefinitions'],
      resourceNames: [CRD_NAME],
      verbs: ['get'],
    },
  ],

  async reconcile(work, context) {
    if (work.spec.plan) return (await import('./plan/answer.ts')).answerPlan(work, work.spec.plan, context);
    try {
      return await converge(work, context);
    } catch (error) {
      context.signal.throwIfAborted();
      if (error instanceof StaleWorkError) return waiting(error.message, RESUME);
      if (error instanceof MissingContentError) {
        const conditions = unknownConditions(['Applied', 'Available', 'Drifted'], error.reason);
        return waiting(error.message, { reason: error.reason, conditions, checkEvery: '10s' });
      }
      // The objects could not be checked, so the conditions must not go on saying what the last
      // pass found.
      const { reason, message } = outcomeOfError(error);
      const done = work.spec.applyStrategy.type === 'ReportDiff' ? 'DiffReported' : 'Applied';
      const conditions = [
        { type: done, status: false, reason, message },
        ...unknownConditions(['Available', 'Drifted'], reason),
      ];
      return outcomeOfError(error, { conditions });
    }
  },

  finalize,
});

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
} from '../../api/index.ts';
import { unknownConditions } from '../../apply/index.ts';
import { converge } from './converge.ts';
import { CRD_NAME, finalize } from './finalize.ts';
import { Work } from './resource.ts';

export default defineReconciler(Work, {
  impersonates: true,
  exactIntegers: true,
  // Never Secrets: the right to watch their metadata is the right to read them.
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
  rules: [
    { apiGroups: [''], resources: ['namespaces'], verbs: ['get'] },
    // To say why a workload is stuck, and to see what its pods still use.
    { apiGroups: [''], resources: ['pods'], verbs: ['list'] },
    { apiGroups: ['autoscaling'], resources: ['horizontalpodautoscalers'], verbs: ['list'] },
    // To see whether an object that is dropped here is wanted there.
    { apiGroups: ['outrigger.dev'], resources: ['resourcebindings', 'works'], verbs: ['list'] },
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
      context.signal.throwIfAborted();
      // We could not look, so what the conditions last said no longer stands.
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

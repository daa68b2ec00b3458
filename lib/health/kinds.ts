// The built-in kinds whose status does not follow the kstatus convention.
import { counted } from '../api/values/text.ts';
import { SKIP_WAIT } from './annotations.ts';
import { podHealth } from './pod.ts';
import {
  conditionOf,
  countOf,
  failedIfLasting,
  fieldsOf,
  Health,
  type HealthInputs,
  isTrue,
  isUnobserved,
  itemsOf,
  type KindRule,
  NOT_OBSERVED,
  parseConditions,
  TERMINATING,
  textOf,
  withCause,
} from './rule.ts';
import { daemonSetHealth, deploymentHealth, replicaSetHealth, statefulSetHealth } from './workloads.ts';

/**
 * The key includes the group, so that a custom kind of the same name, such as Knative's Service,
 * does not match.
 */
export const BUILT_IN_RULES: ReadonlyMap<string, KindRule> = new Map([
  ['APIService.apiregistration.k8s.io', apiServiceHealth],
  ['CustomResourceDefinition.apiextensions.k8s.io', crdHealth],
  ['DaemonSet.apps', daemonSetHealth],
  ['DaemonSet.extensions', daemonSetHealth],
  ['Deployment.apps', deploymentHealth],
  ['Deployment.extensions', deploymentHealth],
  ['HorizontalPodAutoscaler.autoscaling', autoscalerHealth],
  ['Ingress.extensions', ingressHealth],
  ['Ingress.networking.k8s.io', ingressHealth],
  ['Job.batch', jobHealth],
  ['Namespace', namespaceHealth],
  ['PersistentVolumeClaim', volumeClaimHealth],
  ['Pod', podHealth],
  ['PodDisruptionBudget.policy', disruptionBudgetHealth],
  ['ReplicaSet.apps', replicaSetHealth],
  ['ReplicaSet.extensions', replicaSetHealth],
  ['ReplicationController', replicaSetHealth],
  ['Service', serviceHealth],
  ['StatefulSet.apps', statefulSetHealth],
]);

/**
 * This advice is safe to follow: adding an annotation does not recreate a volume claim or a load
 * balancer.
 */
const SKIP_ADVICE = `add the annotation ${SKIP_WAIT}: "true" to its manifest`;

/**
 * Only `Complete` and `Failed` end a Job. A failed pod may be retried, and `FailureTarget` still
 * has pods to stop.
 */
function jobHealth(inputs: HealthInputs): Health {
  const { spec, status } = inputs;
  const failure = conditionOf(inputs, 'Failed', 'True');
  if (failure) return Health.failed(withCause('it has failed', failure));
  if (conditionOf(inputs, 'Complete', 'True')) return Health.ready('it has completed');
  const failureTarget = conditionOf(inputs, 'FailureTarget', 'True');
  if (failureTarget) return Health.progressing(withCause('it is stopping its pods, and will fail', failureTarget));
  // The spec comes first, because the condition lags behind it on both suspending and resuming.
  if (isTrue(spec.suspend ?? conditionOf(inputs, 'Suspended')?.status)) return Health.suspended('it is suspended');
  const [active = 0, succeeded = 0, failures = 0] = [status.active, status.succeeded, status.failed].map(countOf);
  return Health.progressing(
    `it has not completed: ${counted(active, 'pod')} active, ${succeeded} succeeded, ${failures} failed`,
  );
}

function serviceHealth(inputs: HealthInputs): Health {
  return inputs.spec.type === 'LoadBalancer' ? loadBalancerHealth(inputs) : Health.ready();
}

/**
 * An empty entry counts as an address. A controller that has none to publish writes one to say that
 * it is done.
 */
function loadBalancerHealth({ status }: HealthInputs): Health {
  const assigned = itemsOf(fieldsOf(status.loadBalancer).ingress).length > 0;
  return assigned ? Health.ready() : Health.progressing('it has no load balancer address yet');
}

function ingressHealth(inputs: HealthInputs): Health {
  const verdict = loadBalancerHealth(inputs);
  if (verdict.health === 'Ready') return verdict;
  return Health.progressing(`${verdict.message}. If its controller publishes none, ${SKIP_ADVICE}`);
}

function volumeClaimHealth({ status }: HealthInputs): Health {
  if (status.phase === 'Bound') return Health.ready();
  if (status.phase === 'Lost') return Health.failed('its volume is lost');
  return Health.progressing(
    `it is not bound to a volume yet. If it binds only when its first pod comes, ${SKIP_ADVICE}`,
  );
}

/**
 * A PodDisruptionBudget that allows no disruption is working as intended. The health of its pods is
 * judged on their workload.
 */
function disruptionBudgetHealth(inputs: HealthInputs): Health {
  const allowed = conditionOf(inputs, 'DisruptionAllowed');
  if (allowed?.reason === 'SyncFailed') return failedIfLasting(inputs, 'its pods cannot be counted', allowed);
  if (isUnobserved(inputs)) return NOT_OBSERVED;
  return Health.ready(countOf(inputs.status.disruptionsAllowed) ? '' : 'it allows no disruption at present');
}

function autoscalerHealth(given: HealthInputs): Health {
  const inputs = given.conditions.length > 0 ? given : { ...given, conditions: annotatedConditions(given) };
  // Unlike the other built-in controllers, this one may never write `observedGeneration`.
  if (inputs.status.observedGeneration !== undefined && isUnobserved(inputs)) return NOT_OBSERVED;
  const ableToScale = conditionOf(inputs, 'AbleToScale');
  if (ableToScale?.status === 'False' && ableToScale.reason.startsWith('Failed'))
    return Health.failed(withCause('it cannot scale', ableToScale));
  const inactive = conditionOf(inputs, 'ScalingActive', 'False');
  if (inactive?.reason === 'ScalingDisabled') return Health.ready('its target is scaled to zero');
  if (inactive?.reason.endsWith('Selector'))
    return Health.failed(withCause('it cannot tell which pods to measure', inactive));
  // New pods have no metrics for their first minute or so.
  if (inactive) return failedIfLasting(inputs, 'it cannot work out a replica count', inactive);
  const working = ableToScale?.status === 'True' || ableToScale?.reason.startsWith('Backoff');
  return working ? Health.ready() : Health.progressing(withCause('it has not reached its target yet', ableToScale));
}

/** `autoscaling/v1` has no field for conditions, and carries them as JSON in an annotation. */
function annotatedConditions({ metadata }: HealthInputs): HealthInputs['conditions'] {
  try {
    return parseConditions(
      JSON.parse(textOf(fieldsOf(metadata.annotations)['autoscaling.alpha.kubernetes.io/conditions'])),
    );
  } catch {
    return [];
  }
}

function crdHealth(inputs: HealthInputs): Health {
  if (conditionOf(inputs, 'Terminating', 'True')) return TERMINATING;
  const conflict = conditionOf(inputs, 'NamesAccepted', 'False');
  if (conflict) return Health.failed(withCause('its names are not accepted', conflict));
  const established = conditionOf(inputs, 'Established');
  if (established?.status === 'True') return Health.ready();
  const refused = established?.status === 'False' && !['', 'Installing'].includes(established.reason);
  return (refused ? Health.failed : Health.progressing)(withCause('it is not established', established));
}

/**
 * An APIService is unavailable until the pods behind it are up, so that never counts as its own
 * failure.
 */
function apiServiceHealth(inputs: HealthInputs): Health {
  const available = conditionOf(inputs, 'Available');
  return available?.status === 'True'
    ? Health.ready()
    : Health.progressing(withCause('it is not available', available));
}

function namespaceHealth({ status }: HealthInputs): Health {
  return status.phase === 'Terminating' ? TERMINATING : Health.ready();
}

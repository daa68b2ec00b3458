// The built-in kinds whose status does not follow the kstatus convention.
import { counted } from '../api/values/text.ts';
import { SKIP_WAIT } from './annotations.ts';
import { podHealth } from './pod.ts';
import {
  because,
  conditionOf,
  countOf,
  failed,
  failedIfLasting,
  fieldsOf,
  type Health,
  type HealthInputs,
  isTrue,
  isUnseen,
  itemsOf,
  type KindRule,
  progressing,
  ready,
  reportsOf,
  suspended,
  TERMINATING,
  textOf,
  UNSEEN,
} from './rule.ts';
import { daemonSetHealth, deploymentHealth, replicaSetHealth, statefulSetHealth } from './workloads.ts';

/** By kind and group, so that a custom kind of the same name, such as Knative's Service, is not mistaken for one. */
export const RULES: ReadonlyMap<string, KindRule> = new Map([
  ['APIService.apiregistration.k8s.io', apiServiceHealth],
  ['CustomResourceDefinition.apiextensions.k8s.io', definitionHealth],
  ['DaemonSet.apps', daemonSetHealth],
  ['DaemonSet.extensions', daemonSetHealth],
  ['Deployment.apps', deploymentHealth],
  ['Deployment.extensions', deploymentHealth],
  ['HorizontalPodAutoscaler.autoscaling', autoscalerHealth],
  ['Ingress.extensions', ingressHealth],
  ['Ingress.networking.k8s.io', ingressHealth],
  ['Job.batch', jobHealth],
  ['Namespace', namespaceHealth],
  ['PersistentVolumeClaim', claimHealth],
  ['Pod', podHealth],
  ['PodDisruptionBudget.policy', budgetHealth],
  ['ReplicaSet.apps', replicaSetHealth],
  ['ReplicaSet.extensions', replicaSetHealth],
  ['ReplicationController', replicaSetHealth],
  ['Service', serviceHealth],
  ['StatefulSet.apps', statefulSetHealth],
]);

/** An annotation can be added in place, so following this replaces no claim and no load balancer. */
const SKIP_ADVICE = `add the annotation ${SKIP_WAIT}: "true" to its manifest`;

/** Only `Complete` and `Failed` end a Job. A failed pod may be retried, and `FailureTarget` still has pods to stop. */
function jobHealth(facts: HealthInputs): Health {
  const { spec, status } = facts;
  const failure = conditionOf(facts, 'Failed', 'True');
  if (failure) return failed(because('it has failed', failure));
  if (conditionOf(facts, 'Complete', 'True')) return ready('it has completed');
  const doomed = conditionOf(facts, 'FailureTarget', 'True');
  if (doomed) return progressing(because('it is stopping its pods, and will fail', doomed));
  // The condition lags behind the spec, both ways.
  if (isTrue(spec.suspend ?? conditionOf(facts, 'Suspended')?.status)) return suspended('it is suspended');
  const [active = 0, succeeded = 0, failures = 0] = [status.active, status.succeeded, status.failed].map(countOf);
  return progressing(
    `it has not completed: ${counted(active, 'pod')} active, ${succeeded} succeeded, ${failures} failed`,
  );
}

function serviceHealth(facts: HealthInputs): Health {
  return facts.spec.type === 'LoadBalancer' ? loadBalancerHealth(facts) : ready();
}

/** An empty entry counts: it is how a controller that has no address to publish says that it is done. */
function loadBalancerHealth({ status }: HealthInputs): Health {
  const assigned = itemsOf(fieldsOf(status.loadBalancer).ingress).length > 0;
  return assigned ? ready() : progressing('it has no load balancer address yet');
}

function ingressHealth(facts: HealthInputs): Health {
  const verdict = loadBalancerHealth(facts);
  if (verdict.health === 'Ready') return verdict;
  return progressing(`${verdict.message}. If its controller publishes none, ${SKIP_ADVICE}`);
}

function claimHealth({ status }: HealthInputs): Health {
  if (status.phase === 'Bound') return ready();
  if (status.phase === 'Lost') return failed('its volume is lost');
  return progressing(`it is not bound to a volume yet. If it binds only when its first pod comes, ${SKIP_ADVICE}`);
}

/** A budget that allows no disruption is doing its job. Whether its pods are well is for their workload to say. */
function budgetHealth(facts: HealthInputs): Health {
  const allowed = conditionOf(facts, 'DisruptionAllowed');
  if (allowed?.reason === 'SyncFailed') return failedIfLasting(facts, 'its pods cannot be counted', allowed);
  if (isUnseen(facts)) return UNSEEN;
  return ready(countOf(facts.status.disruptionsAllowed) ? '' : 'it allows no disruption at present');
}

function autoscalerHealth(given: HealthInputs): Health {
  const facts = given.conditions.length > 0 ? given : { ...given, conditions: annotatedConditions(given) };
  // This controller, unlike the others, may never say which generation it saw.
  if (facts.status.observedGeneration !== undefined && isUnseen(facts)) return UNSEEN;
  const able = conditionOf(facts, 'AbleToScale');
  if (able?.status === 'False' && able.reason.startsWith('Failed')) return failed(because('it cannot scale', able));
  const idle = conditionOf(facts, 'ScalingActive', 'False');
  if (idle?.reason === 'ScalingDisabled') return ready('its target is scaled to zero');
  if (idle?.reason.endsWith('Selector')) return failed(because('it cannot tell which pods to measure', idle));
  // New pods have no metrics for their first minute or so.
  if (idle) return failedIfLasting(facts, 'it cannot work out a replica count', idle);
  const working = able?.status === 'True' || able?.reason.startsWith('Backoff');
  return working ? ready() : progressing(because('it has not reached its target yet', able));
}

/** `autoscaling/v1` has no field for conditions, and carries them as JSON in an annotation. */
function annotatedConditions({ metadata }: HealthInputs): HealthInputs['conditions'] {
  try {
    return reportsOf(JSON.parse(textOf(fieldsOf(metadata.annotations)['autoscaling.alpha.kubernetes.io/conditions'])));
  } catch {
    return [];
  }
}

function definitionHealth(facts: HealthInputs): Health {
  if (conditionOf(facts, 'Terminating', 'True')) return TERMINATING;
  const conflict = conditionOf(facts, 'NamesAccepted', 'False');
  if (conflict) return failed(because('its names are not accepted', conflict));
  const established = conditionOf(facts, 'Established');
  if (established?.status === 'True') return ready();
  const refused = established?.status === 'False' && !['', 'Installing'].includes(established.reason);
  return (refused ? failed : progressing)(because('it is not established', established));
}

/** It is unavailable until the pods behind it are up, which is no failure of its own. */
function apiServiceHealth(facts: HealthInputs): Health {
  const available = conditionOf(facts, 'Available');
  return available?.status === 'True' ? ready() : progressing(because('it is not available', available));
}

function namespaceHealth({ status }: HealthInputs): Health {
  return status.phase === 'Terminating' ? TERMINATING : ready();
}

// The rules for kinds that keep a number of pods running. The API omits a count that is zero, so a
// missing count is read as 0.
import {
  conditionOf,
  countOf,
  failedIfLasting,
  fieldsOf,
  Health,
  type HealthInputs,
  isTrue,
  isUnobserved,
  NOT_OBSERVED,
  withCause,
} from './rule.ts';

const REFUSED = 'its pods cannot be created or deleted';

export function deploymentHealth(inputs: HealthInputs): Health {
  const available = countOf(inputs.status.availableReplicas) ?? 0;
  return withServing(available, rolloutHealth(inputs, available));
}

function rolloutHealth(inputs: HealthInputs, available: number): Health {
  if (isTrue(inputs.spec.paused)) return Health.suspended('its rollout is paused');
  if (isUnobserved(inputs)) return NOT_OBSERVED;
  const progress = conditionOf(inputs, 'Progressing');
  const refusal = conditionOf(inputs, 'ReplicaFailure', 'True');
  if (progress?.reason === 'ProgressDeadlineExceeded')
    return Health.failed(withCause('its rollout has passed its deadline', refusal ?? progress));
  // The progress deadline applies only during a rollout, and pods can be refused after one too. So
  // this has a time limit of its own.
  if (refusal) return failedIfLasting(inputs, REFUSED, refusal);
  if (progress?.status === 'False') return failedIfLasting(inputs, 'its rollout cannot go on', progress);

  const wanted = wantedReplicas(inputs);
  const shortfall =
    tooFew(countOf(inputs.status.updatedReplicas), wanted, 'updated') ??
    tooMany(inputs) ??
    tooFew(available, wanted, 'available');
  if (shortfall) {
    const finished = progress?.reason === 'NewReplicaSetAvailable';
    return finished ? Health.progressing(`its rollout had finished, and now ${shortfall.message}`) : shortfall;
  }
  const unavailable = conditionOf(inputs, 'Available', 'False');
  return unavailable ? Health.progressing(withCause('it is not available', unavailable)) : Health.ready();
}

export function statefulSetHealth(inputs: HealthInputs): Health {
  // Before Kubernetes 1.22, a StatefulSet has no `availableReplicas`, and counts only ready pods.
  const available = countOf(inputs.status.availableReplicas) ?? countOf(inputs.status.readyReplicas) ?? 0;
  if (isUnobserved(inputs)) return withServing(available, NOT_OBSERVED);
  const shortfall = tooFew(available, wantedReplicas(inputs), 'available') ?? tooMany(inputs) ?? outdatedPods(inputs);
  return withServing(available, shortfall ?? Health.ready());
}

/** Pods that the strategy leaves alone, under `OnDelete` or below the partition, are not waited for. */
function outdatedPods(inputs: HealthInputs): Health | undefined {
  const { currentRevision, updateRevision, currentReplicas, updatedReplicas } = inputs.status;
  const strategy = fieldsOf(inputs.spec.updateStrategy);
  if (strategy.type === 'OnDelete') return undefined;
  const partition = countOf(fieldsOf(strategy.rollingUpdate).partition) ?? 0;
  const oneRevision = !updateRevision || currentRevision === updateRevision;
  const updated = countOf(updatedReplicas) ?? (oneRevision ? countOf(currentReplicas) : 0);
  const shortfall = tooFew(updated, wantedReplicas(inputs) - partition, 'updated');
  if (shortfall || oneRevision || partition > 0 || wantedReplicas(inputs) === 0) return shortfall;
  return Health.progressing('its controller has not finished the update');
}

export function daemonSetHealth(inputs: HealthInputs): Health {
  const { spec, status } = inputs;
  const available = countOf(status.numberAvailable) ?? 0;
  const wanted = countOf(status.desiredNumberScheduled);
  if (isUnobserved(inputs) || wanted === undefined) return withServing(available, NOT_OBSERVED);
  const onDelete = fieldsOf(spec.updateStrategy).type === 'OnDelete';
  const shortfall =
    (onDelete ? undefined : tooFew(countOf(status.updatedNumberScheduled), wanted, 'updated')) ??
    tooFew(available, wanted, 'available');
  return withServing(available, shortfall ?? Health.ready(wanted === 0 ? 'no node matches it' : ''));
}

export function replicaSetHealth(inputs: HealthInputs): Health {
  const available = countOf(inputs.status.availableReplicas) ?? 0;
  if (isUnobserved(inputs)) return withServing(available, NOT_OBSERVED);
  const refusal = conditionOf(inputs, 'ReplicaFailure', 'True');
  if (refusal) return withServing(available, failedIfLasting(inputs, REFUSED, refusal));
  return withServing(
    available,
    tooFew(available, wantedReplicas(inputs), 'available') ?? tooMany(inputs) ?? Health.ready(),
  );
}

function wantedReplicas({ spec }: HealthInputs): number {
  return countOf(spec.replicas) ?? 1;
}

function tooFew(count: number | undefined, wanted: number, state: string): Health | undefined {
  return (count ?? 0) < wanted ? Health.progressing(`${count ?? 0} of ${wanted} replicas are ${state}`) : undefined;
}

function tooMany(inputs: HealthInputs): Health | undefined {
  const [count, wanted] = [countOf(inputs.status.replicas) ?? 0, wantedReplicas(inputs)];
  return count > wanted ? Health.progressing(`${count - wanted} of its ${count} replicas must still stop`) : undefined;
}

function withServing(available: number, verdict: Health): Health {
  return available > 0 && verdict.health !== 'Ready' ? { ...verdict, serving: true } : verdict;
}

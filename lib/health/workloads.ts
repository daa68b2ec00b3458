// The kinds that keep a number of pods running. The API omits a count that is zero.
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
  progressing,
  ready,
  suspended,
  UNSEEN,
} from './rule.ts';

const REFUSED = 'its pods cannot be created or deleted';

export function deploymentHealth(facts: HealthInputs): Health {
  const available = countOf(facts.status.availableReplicas) ?? 0;
  return servingWith(available, rolloutHealth(facts, available));
}

function rolloutHealth(facts: HealthInputs, available: number): Health {
  if (isTrue(facts.spec.paused)) return suspended('its rollout is paused');
  if (isUnseen(facts)) return UNSEEN;
  const progress = conditionOf(facts, 'Progressing');
  const refusal = conditionOf(facts, 'ReplicaFailure', 'True');
  if (progress?.reason === 'ProgressDeadlineExceeded')
    return failed(because('its rollout has passed its deadline', refusal ?? progress));
  // The deadline only runs during a rollout, and this also happens after one.
  if (refusal) return failedIfLasting(facts, REFUSED, refusal);
  if (progress?.status === 'False') return failedIfLasting(facts, 'its rollout cannot go on', progress);

  const wanted = wantedOf(facts);
  const short =
    tooFew(countOf(facts.status.updatedReplicas), wanted, 'updated') ??
    tooMany(facts) ??
    tooFew(available, wanted, 'available');
  if (short) {
    const finished = progress?.reason === 'NewReplicaSetAvailable';
    return finished ? progressing(`its rollout had finished, and now ${short.message}`) : short;
  }
  const unavailable = conditionOf(facts, 'Available', 'False');
  return unavailable ? progressing(because('it is not available', unavailable)) : ready();
}

export function statefulSetHealth(facts: HealthInputs): Health {
  // Servers before 1.22 know nothing of minReadySeconds here, and count only ready pods.
  const available = countOf(facts.status.availableReplicas) ?? countOf(facts.status.readyReplicas) ?? 0;
  if (isUnseen(facts)) return servingWith(available, UNSEEN);
  const short = tooFew(available, wantedOf(facts), 'available') ?? tooMany(facts) ?? outdatedPods(facts);
  return servingWith(available, short ?? ready());
}

/** Pods that the strategy leaves alone, under `OnDelete` or below the partition, are not waited for. */
function outdatedPods(facts: HealthInputs): Health | undefined {
  const { currentRevision, updateRevision, currentReplicas, updatedReplicas } = facts.status;
  const strategy = fieldsOf(facts.spec.updateStrategy);
  if (strategy.type === 'OnDelete') return undefined;
  const partition = countOf(fieldsOf(strategy.rollingUpdate).partition) ?? 0;
  const oneRevision = !updateRevision || currentRevision === updateRevision;
  const updated = countOf(updatedReplicas) ?? (oneRevision ? countOf(currentReplicas) : 0);
  const short = tooFew(updated, wantedOf(facts) - partition, 'updated');
  if (short || oneRevision || partition > 0 || wantedOf(facts) === 0) return short;
  return progressing('its controller has not finished the update');
}

export function daemonSetHealth(facts: HealthInputs): Health {
  const { spec, status } = facts;
  const available = countOf(status.numberAvailable) ?? 0;
  const wanted = countOf(status.desiredNumberScheduled);
  if (isUnseen(facts) || wanted === undefined) return servingWith(available, UNSEEN);
  const onDelete = fieldsOf(spec.updateStrategy).type === 'OnDelete';
  const short =
    (onDelete ? undefined : tooFew(countOf(status.updatedNumberScheduled), wanted, 'updated')) ??
    tooFew(available, wanted, 'available');
  return servingWith(available, short ?? ready(wanted === 0 ? 'no node matches it' : ''));
}

export function replicaSetHealth(facts: HealthInputs): Health {
  const available = countOf(facts.status.availableReplicas) ?? 0;
  if (isUnseen(facts)) return servingWith(available, UNSEEN);
  const refusal = conditionOf(facts, 'ReplicaFailure', 'True');
  if (refusal) return servingWith(available, failedIfLasting(facts, REFUSED, refusal));
  return servingWith(available, tooFew(available, wantedOf(facts), 'available') ?? tooMany(facts) ?? ready());
}

function wantedOf({ spec }: HealthInputs): number {
  return countOf(spec.replicas) ?? 1;
}

function tooFew(count: number | undefined, wanted: number, state: string): Health | undefined {
  return (count ?? 0) < wanted ? progressing(`${count ?? 0} of ${wanted} replicas are ${state}`) : undefined;
}

function tooMany(facts: HealthInputs): Health | undefined {
  const [count, wanted] = [countOf(facts.status.replicas) ?? 0, wantedOf(facts)];
  return count > wanted ? progressing(`${count - wanted} of its ${count} replicas must still stop`) : undefined;
}

function servingWith(available: number, verdict: Health): Health {
  return available > 0 && verdict.health !== 'Ready' ? { ...verdict, serving: true } : verdict;
}

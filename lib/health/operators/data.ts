// The operators for databases, brokers, storage, batch jobs and monitoring.
import {
  because,
  conditionOf,
  countOf,
  failed,
  failedIfLasting,
  fieldsOf,
  type Health,
  type HealthInputs,
  isStale,
  isTrue,
  itemsOf,
  progressing,
  ready,
  suspended,
  textOf,
  UNSEEN,
} from '../rule.ts';
import { allTrue, byPhase, each, ifTrue, type OperatorRules, phased } from './rule-builders.ts';

export const DATA_RULES: OperatorRules = {
  'kafka.strimzi.io': each(
    'Kafka KafkaTopic KafkaUser KafkaConnect KafkaConnector KafkaMirrorMaker2 KafkaBridge',
    strimziHealth,
  ),
  'postgresql.cnpg.io': { Cluster: postgresHealth, Backup: phased({ ready: ['completed'], failed: ['failed'] }) },
  'rabbitmq.com': { RabbitmqCluster: rabbitHealth },
  'elasticsearch.k8s.elastic.co': { Elasticsearch: elasticsearchHealth },
  'monitoring.coreos.com': each('Prometheus PrometheusAgent Alertmanager ThanosRuler', prometheusHealth),
  'snapshot.storage.k8s.io': each('VolumeSnapshot VolumeSnapshotContent', snapshotHealth),
  'sparkoperator.k8s.io': { SparkApplication: sparkHealth },
  'velero.io': each(
    'Backup Restore',
    phased({ ready: ['Completed'], failed: ['Failed', 'PartiallyFailed', 'FailedValidation'] }),
  ),
};

/** Strimzi seldom sets `Ready` to false. It lists `NotReady` in its place. */
function strimziHealth(facts: HealthInputs): Health {
  const paused = ifTrue(facts, 'ReconciliationPaused', suspended, 'its reconciliation is paused');
  if (paused) return paused;
  if (isStale(facts)) return UNSEEN;
  const unready = conditionOf(facts, 'NotReady', 'True');
  // The reason is `Creating` at first, and otherwise names the exception that ended the last pass.
  if (unready?.reason === 'Creating') return progressing(because('it is not ready', unready));
  if (unready) return failedIfLasting(facts, 'it is not ready', unready);
  const { connector, tasks } = fieldsOf(facts.status.connectorStatus);
  const hasFailed = [fieldsOf(connector), ...itemsOf(tasks)].some(({ state }) => state === 'FAILED');
  return hasFailed ? failed('its connector, or a task of it, has failed') : allTrue(facts, 'Ready');
}

/** The phase is a sentence. A failed backup has a condition of its own, and does not stop the database. */
function postgresHealth(facts: HealthInputs): Health {
  const { metadata, spec, status } = facts;
  if (fieldsOf(metadata.annotations)['cnpg.io/hibernation'] === 'on') return suspended('it is hibernated');
  const phase = textOf(status.phase);
  if (!phase) return allTrue(facts, 'Ready');
  const message = because(`its phase is "${phase}"`, { message: status.phaseReason });
  if (/unrecoverable|unable|cannot|invalid|error/i.test(phase)) return failed(message);
  if (/waiting for user/i.test(phase)) return suspended(message);
  if (phase !== 'Cluster in healthy state') return progressing(message);
  const [count, wanted] = [countOf(status.readyInstances), countOf(spec.instances) ?? 1];
  if (count !== undefined && count < wanted) return progressing(`${count} of ${wanted} instances are ready`);
  return conditionOf(facts, 'Ready') ? allTrue(facts, 'Ready') : ready();
}

function rabbitHealth(facts: HealthInputs): Health {
  const reconciled = conditionOf(facts, 'ReconcileSuccess') ? ['ReconcileSuccess'] : [];
  return allTrue(facts, ...reconciled, 'ClusterAvailable', 'AllReplicasReady');
}

function elasticsearchHealth(facts: HealthInputs): Health {
  const { spec, status } = facts;
  const phase = byPhase(facts, 'phase', status.phase, { ready: ['Ready'], failed: ['Invalid', 'Stalled'] });
  if (phase.health !== 'Ready') return phase;
  const wanted = itemsOf(spec.nodeSets).reduce((sum, { count }) => sum + (countOf(count) ?? 0), 0);
  const available = countOf(status.availableNodes) ?? 0;
  if (available < wanted) return progressing(`${available} of ${wanted} nodes are available`);
  // A single node has nowhere to put a replica shard, and stays yellow for good.
  const healthy = wanted === 1 ? ['green', 'yellow'] : ['green'];
  return byPhase(facts, 'health', status.health, { ready: healthy, failed: ['red'] });
}

/** `Available` has a third value, `Degraded`, for when only some pods are ready. Older versions write no status. */
function prometheusHealth(facts: HealthInputs): Health | undefined {
  if (facts.conditions.length === 0) return undefined;
  const reconciled = conditionOf(facts, 'Reconciled') ? ['Reconciled'] : [];
  const verdict = allTrue(facts, ...reconciled, ...(facts.spec.replicas === 0 ? [] : ['Available']));
  const [updated, count = 0] = [countOf(facts.status.updatedReplicas), countOf(facts.status.replicas)];
  const isUpdating = verdict.health === 'Ready' && updated !== undefined && updated < count;
  return isUpdating ? progressing(`${updated} of ${count} replicas are updated`) : verdict;
}

function snapshotHealth({ status }: HealthInputs): Health {
  if (isTrue(status.readyToUse)) return ready();
  if (status.error) return failed(because('it cannot be taken', fieldsOf(status.error)));
  return progressing('it is not taken yet');
}

/** A streaming application never completes, so one whose executors all run is ready too. */
function sparkHealth(facts: HealthInputs): Health {
  const { state, errorMessage } = fieldsOf(facts.status.applicationState);
  const executors = Object.values(fieldsOf(facts.status.executorState));
  const isWorking = executors.includes('RUNNING') && !executors.includes('PENDING');
  const phases = { ready: ['COMPLETED', ...(isWorking ? ['RUNNING'] : [])], failed: ['FAILED', 'SUBMISSION_FAILED'] };
  return byPhase(facts, 'state', state, phases, errorMessage);
}

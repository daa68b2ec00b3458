// The operators for databases, brokers, storage, batch jobs and monitoring.
import {
  conditionOf,
  countOf,
  failedIfLasting,
  fieldsOf,
  Health,
  type HealthInputs,
  isStale,
  isTrue,
  itemsOf,
  NOT_OBSERVED,
  textOf,
  withCause,
} from '../rule.ts';
import { allTrue, byPhase, forKinds, ifTrue, type OperatorRules, phaseRule } from './rule-builders.ts';

export const DATA_RULES: OperatorRules = {
  'kafka.strimzi.io': forKinds(
    'Kafka KafkaTopic KafkaUser KafkaConnect KafkaConnector KafkaMirrorMaker2 KafkaBridge',
    strimziHealth,
  ),
  'postgresql.cnpg.io': { Cluster: postgresHealth, Backup: phaseRule({ ready: ['completed'], failed: ['failed'] }) },
  'rabbitmq.com': { RabbitmqCluster: rabbitHealth },
  'elasticsearch.k8s.elastic.co': { Elasticsearch: elasticsearchHealth },
  'monitoring.coreos.com': forKinds('Prometheus PrometheusAgent Alertmanager ThanosRuler', prometheusHealth),
  'snapshot.storage.k8s.io': forKinds('VolumeSnapshot VolumeSnapshotContent', snapshotHealth),
  'sparkoperator.k8s.io': { SparkApplication: sparkHealth },
  'velero.io': forKinds(
    'Backup Restore',
    phaseRule({ ready: ['Completed'], failed: ['Failed', 'PartiallyFailed', 'FailedValidation'] }),
  ),
};

/** Strimzi seldom sets `Ready` to false. It replaces that condition with a true `NotReady`. */
function strimziHealth(inputs: HealthInputs): Health {
  const paused = ifTrue(inputs, 'ReconciliationPaused', Health.suspended, 'its reconciliation is paused');
  if (paused) return paused;
  if (isStale(inputs)) return NOT_OBSERVED;
  const unready = conditionOf(inputs, 'NotReady', 'True');
  // The reason is `Creating` at first. Later it names the exception that ended Strimzi's last
  // reconcile.
  if (unready?.reason === 'Creating') return Health.progressing(withCause('it is not ready', unready));
  if (unready) return failedIfLasting(inputs, 'it is not ready', unready);
  const { connector, tasks } = fieldsOf(inputs.status.connectorStatus);
  const hasFailed = [fieldsOf(connector), ...itemsOf(tasks)].some(({ state }) => state === 'FAILED');
  return hasFailed ? Health.failed('its connector, or a task of it, has failed') : allTrue(inputs, 'Ready');
}

/**
 * CloudNativePG's phase is a whole sentence. Conditions other than `Ready` are ignored, since a
 * failed backup does not stop the database.
 */
function postgresHealth(inputs: HealthInputs): Health {
  const { metadata, spec, status } = inputs;
  if (fieldsOf(metadata.annotations)['cnpg.io/hibernation'] === 'on') return Health.suspended('it is hibernated');
  const phase = textOf(status.phase);
  if (!phase) return allTrue(inputs, 'Ready');
  const message = withCause(`its phase is "${phase}"`, { message: status.phaseReason });
  if (/unrecoverable|unable|cannot|invalid|error/i.test(phase)) return Health.failed(message);
  if (/waiting for user/i.test(phase)) return Health.suspended(message);
  if (phase !== 'Cluster in healthy state') return Health.progressing(message);
  const [count, wanted] = [countOf(status.readyInstances), countOf(spec.instances) ?? 1];
  if (count !== undefined && count < wanted) return Health.progressing(`${count} of ${wanted} instances are ready`);
  return conditionOf(inputs, 'Ready') ? allTrue(inputs, 'Ready') : Health.ready();
}

function rabbitHealth(inputs: HealthInputs): Health {
  const reconciled = conditionOf(inputs, 'ReconcileSuccess') ? ['ReconcileSuccess'] : [];
  return allTrue(inputs, ...reconciled, 'ClusterAvailable', 'AllReplicasReady');
}

function elasticsearchHealth(inputs: HealthInputs): Health {
  const { spec, status } = inputs;
  const phase = byPhase(inputs, 'phase', status.phase, { ready: ['Ready'], failed: ['Invalid', 'Stalled'] });
  if (phase.health !== 'Ready') return phase;
  const wanted = itemsOf(spec.nodeSets).reduce((sum, { count }) => sum + (countOf(count) ?? 0), 0);
  const available = countOf(status.availableNodes) ?? 0;
  if (available < wanted) return Health.progressing(`${available} of ${wanted} nodes are available`);
  // A single node has nowhere to put a replica shard, and always stays yellow.
  const healthy = wanted === 1 ? ['green', 'yellow'] : ['green'];
  return byPhase(inputs, 'health', status.health, { ready: healthy, failed: ['red'] });
}

/**
 * `Available` has a third value, `Degraded`, for when only some pods are ready. Older versions
 * write no status.
 */
function prometheusHealth(inputs: HealthInputs): Health | undefined {
  if (inputs.conditions.length === 0) return undefined;
  const reconciled = conditionOf(inputs, 'Reconciled') ? ['Reconciled'] : [];
  const verdict = allTrue(inputs, ...reconciled, ...(inputs.spec.replicas === 0 ? [] : ['Available']));
  const [updated, count = 0] = [countOf(inputs.status.updatedReplicas), countOf(inputs.status.replicas)];
  const isUpdating = verdict.health === 'Ready' && updated !== undefined && updated < count;
  return isUpdating ? Health.progressing(`${updated} of ${count} replicas are updated`) : verdict;
}

function snapshotHealth({ status }: HealthInputs): Health {
  if (isTrue(status.readyToUse)) return Health.ready();
  if (status.error) return Health.failed(withCause('it cannot be taken', fieldsOf(status.error)));
  return Health.progressing('it is not taken yet');
}

/** A streaming application never completes, so one whose executors all run is ready too. */
function sparkHealth(inputs: HealthInputs): Health {
  const { state, errorMessage } = fieldsOf(inputs.status.applicationState);
  const executors = Object.values(fieldsOf(inputs.status.executorState));
  const isWorking = executors.includes('RUNNING') && !executors.includes('PENDING');
  const phases = { ready: ['COMPLETED', ...(isWorking ? ['RUNNING'] : [])], failed: ['FAILED', 'SUBMISSION_FAILED'] };
  return byPhase(inputs, 'state', state, phases, errorMessage);
}

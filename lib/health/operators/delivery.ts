// The operators that deliver and scale workloads: Flux, Argo, Flagger, KEDA and Knative, and
// Outrigger itself.
import { conventionalHealth } from '../conventions/conventions.ts';
import {
  conditionOf,
  countOf,
  fieldsOf,
  Health,
  type HealthInputs,
  isStale,
  isTrue,
  NOT_OBSERVED,
  withCause,
} from '../rule.ts';
import {
  allTrue,
  byPhase,
  forKinds,
  ifTrue,
  type OperatorRules,
  phaseRule,
  requireConditions,
} from './rule-builders.ts';

export const DELIVERY_RULES: OperatorRules = {
  'outrigger.dev': forKinds('Work ResourceBinding Component Operation EnvironmentRequest', outriggerHealth),
  '*.toolkit.fluxcd.io': {
    ...forKinds('Kustomization HelmRelease GitRepository OCIRepository Bucket HelmChart Receiver', fluxHealth),
    ...forKinds('ImageRepository ImagePolicy ImageUpdateAutomation', fluxHealth),
    HelmRepository: helmRepositoryHealth,
  },
  'argoproj.io': {
    Application: applicationHealth,
    ApplicationSet: applicationSetHealth,
    Rollout: rolloutHealth,
    ...forKinds(
      'AnalysisRun Experiment',
      phaseRule({ ready: ['Successful'], failed: ['Failed', 'Error'], suspended: ['Inconclusive'] }),
    ),
    Workflow: phaseRule({ ready: ['Succeeded'], failed: ['Failed', 'Error'] }),
  },
  'flagger.app': { Canary: phaseRule({ ready: ['Initialized', 'Succeeded'], failed: ['Failed'] }) },
  'keda.sh': forKinds('ScaledObject ScaledJob', scalerHealth),
  'serving.knative.dev': forKinds('Service Configuration Route Revision DomainMapping', requireConditions('Ready')),
};

function fluxHealth(inputs: HealthInputs): Health {
  const verdict = ifTrue(inputs, 'Stalled', Health.failed, 'it is stalled') ?? allTrue(inputs, 'Ready');
  if (verdict.health !== 'Ready') return verdict;
  return ifTrue(inputs, 'Reconciling', Health.progressing, 'it is being reconciled') ?? verdict;
}

/** A repository of the type `oci` is only an address, and nothing reconciles it. */
function helmRepositoryHealth(inputs: HealthInputs): Health {
  return inputs.spec.type === 'oci' && inputs.conditions.length === 0 ? Health.ready() : fluxHealth(inputs);
}

/** Reasons of `Ready=False` with which our own reconcilers say that waiting is not likely to help. */
const FAILURE_REASONS = ['Failed', 'TimedOut', 'RolloutHalted'];

/**
 * The conventions would be wrong here: a Work that only reports drift has conditions that look bad,
 * and is ready. So `Ready` decides.
 */
function outriggerHealth(inputs: HealthInputs): Health {
  // A paused object's status is not brought up to date, so this is read before the generation is
  // checked.
  const paused = conditionOf(inputs, 'Paused', 'True');
  if (paused) return Health.suspended(withCause('it is paused', paused));
  const readiness = conditionOf(inputs, 'Ready');
  if (!readiness || isStale(inputs, readiness)) return NOT_OBSERVED;
  if (readiness.status === 'True') return Health.ready();
  const message = withCause('it is not ready', readiness);
  if (readiness.reason === 'Suspended') return Health.suspended(message);
  const hasFailed = FAILURE_REASONS.includes(readiness.reason) || conditionOf(inputs, 'Stalled', 'True');
  return (hasFailed ? Health.failed : Health.progressing)(message);
}

function applicationHealth(inputs: HealthInputs): Health {
  const [health, sync] = [fieldsOf(inputs.status.health), fieldsOf(inputs.status.sync)];
  const operation = fieldsOf(inputs.status.operationState);
  // Its conditions have no status, and are listed only while they hold.
  const error = inputs.conditions.find(({ type }) => type.endsWith('Error'));
  if (error) return Health.failed(withCause(`it reports ${error.type}`, error));
  if (operation.phase === 'Running') return Health.progressing(withCause('it is being synced', operation));
  if (sync.status !== 'Synced' && (operation.phase === 'Failed' || operation.phase === 'Error'))
    return Health.failed(withCause('its sync has failed', operation));
  const phases = { ready: ['Healthy'], failed: ['Degraded'], suspended: ['Suspended'] };
  const verdict = byPhase(inputs, 'health', health.status, phases, health.message);
  return verdict.health === 'Ready' ? byPhase(inputs, 'sync status', sync.status, { ready: ['Synced'] }) : verdict;
}

function applicationSetHealth(inputs: HealthInputs): Health {
  return (
    ifTrue(inputs, 'ErrorOccurred', Health.failed, 'its applications cannot be generated') ??
    ifTrue(inputs, 'RolloutProgressing', Health.progressing, 'its applications are being rolled out') ??
    allTrue(inputs, 'ResourcesUpToDate')
  );
}

function rolloutHealth(inputs: HealthInputs): Health {
  const { metadata, spec, status } = inputs;
  // With `workloadRef`, the pod template is a Deployment's, and has a generation of its own.
  const wanted = countOf(fieldsOf(metadata.annotations)['rollout.argoproj.io/workload-generation']);
  if (spec.workloadRef && (countOf(status.workloadObservedGeneration) ?? 0) < (wanted ?? 0)) return NOT_OBSERVED;
  const phases = { ready: ['Healthy'], failed: ['Degraded'], suspended: ['Paused'] };
  const verdict = status.phase
    ? byPhase(inputs, 'phase', status.phase, phases)
    : (conventionalHealth(inputs) ?? NOT_OBSERVED);
  if (verdict.health === 'Ready') return isTrue(spec.paused) ? Health.suspended('its rollout is paused') : verdict;
  return countOf(status.availableReplicas) ? { ...verdict, serving: true } : verdict;
}

/** `Active=False` only means that there is nothing to do. */
function scalerHealth(inputs: HealthInputs): Health {
  return (
    ifTrue(inputs, 'Paused', Health.suspended, 'its scaling is paused') ??
    ifTrue(inputs, 'Fallback', Health.failed, 'its triggers fail, so it holds its fallback replicas') ??
    allTrue(inputs, 'Ready')
  );
}

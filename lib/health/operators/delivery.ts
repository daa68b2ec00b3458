// The operators that deliver and scale workloads: Flux, Argo, Flagger, KEDA and Knative, and Outrigger itself.
import { conventionalHealth } from '../conventions/conventions.ts';
import {
  because,
  conditionOf,
  countOf,
  failed,
  fieldsOf,
  type Health,
  type HealthInputs,
  isStale,
  isTrue,
  progressing,
  ready,
  suspended,
  UNSEEN,
} from '../rule.ts';
import { allTrue, awaiting, byPhase, each, ifTrue, type OperatorRules, phased } from './rule-builders.ts';

export const DELIVERY_RULES: OperatorRules = {
  'outrigger.dev': each('Work ResourceBinding Component Operation EnvironmentRequest', outriggerHealth),
  '*.toolkit.fluxcd.io': {
    ...each('Kustomization HelmRelease GitRepository OCIRepository Bucket HelmChart Receiver', fluxHealth),
    ...each('ImageRepository ImagePolicy ImageUpdateAutomation', fluxHealth),
    HelmRepository: helmRepositoryHealth,
  },
  'argoproj.io': {
    Application: applicationHealth,
    ApplicationSet: applicationSetHealth,
    Rollout: rolloutHealth,
    ...each(
      'AnalysisRun Experiment',
      phased({ ready: ['Successful'], failed: ['Failed', 'Error'], suspended: ['Inconclusive'] }),
    ),
    Workflow: phased({ ready: ['Succeeded'], failed: ['Failed', 'Error'] }),
  },
  'flagger.app': { Canary: phased({ ready: ['Initialized', 'Succeeded'], failed: ['Failed'] }) },
  'keda.sh': each('ScaledObject ScaledJob', scalerHealth),
  'serving.knative.dev': each('Service Configuration Route Revision DomainMapping', awaiting('Ready')),
};

function fluxHealth(facts: HealthInputs): Health {
  const verdict = ifTrue(facts, 'Stalled', failed, 'it is stalled') ?? allTrue(facts, 'Ready');
  if (verdict.health !== 'Ready') return verdict;
  return ifTrue(facts, 'Reconciling', progressing, 'it is being reconciled') ?? verdict;
}

/** A repository of the type `oci` is only an address, and nothing reconciles it. */
function helmRepositoryHealth(facts: HealthInputs): Health {
  return facts.spec.type === 'oci' && facts.conditions.length === 0 ? ready() : fluxHealth(facts);
}

/** Reasons of `Ready=False` with which our own reconcilers say that waiting is not likely to help. */
const GIVEN_UP = ['Failed', 'TimedOut', 'RolloutHalted'];

/** Only `Ready` sums it up: a Work that merely reports drift has other conditions that look bad, and is ready. */
function outriggerHealth(facts: HealthInputs): Health {
  // A pause leaves the rest of status as it was, so it is read whatever generation that speaks of.
  const paused = conditionOf(facts, 'Paused', 'True');
  if (paused) return suspended(because('it is paused', paused));
  const readiness = conditionOf(facts, 'Ready');
  if (!readiness || isStale(facts, readiness)) return UNSEEN;
  if (readiness.status === 'True') return ready();
  const message = because('it is not ready', readiness);
  if (readiness.reason === 'Suspended') return suspended(message);
  const givenUp = GIVEN_UP.includes(readiness.reason) || conditionOf(facts, 'Stalled', 'True');
  return (givenUp ? failed : progressing)(message);
}

function applicationHealth(facts: HealthInputs): Health {
  const [health, sync] = [fieldsOf(facts.status.health), fieldsOf(facts.status.sync)];
  const operation = fieldsOf(facts.status.operationState);
  // Its conditions have no status, and are listed only while they hold.
  const error = facts.conditions.find(({ type }) => type.endsWith('Error'));
  if (error) return failed(because(`it reports ${error.type}`, error));
  if (operation.phase === 'Running') return progressing(because('it is being synced', operation));
  if (sync.status !== 'Synced' && (operation.phase === 'Failed' || operation.phase === 'Error'))
    return failed(because('its sync has failed', operation));
  const phases = { ready: ['Healthy'], failed: ['Degraded'], suspended: ['Suspended'] };
  const verdict = byPhase(facts, 'health', health.status, phases, health.message);
  return verdict.health === 'Ready' ? byPhase(facts, 'sync status', sync.status, { ready: ['Synced'] }) : verdict;
}

function applicationSetHealth(facts: HealthInputs): Health {
  return (
    ifTrue(facts, 'ErrorOccurred', failed, 'its applications cannot be generated') ??
    ifTrue(facts, 'RolloutProgressing', progressing, 'its applications are being rolled out') ??
    allTrue(facts, 'ResourcesUpToDate')
  );
}

function rolloutHealth(facts: HealthInputs): Health {
  const { metadata, spec, status } = facts;
  // With `workloadRef`, the pod template is a Deployment's, and has a generation of its own.
  const wanted = countOf(fieldsOf(metadata.annotations)['rollout.argoproj.io/workload-generation']);
  if (spec.workloadRef && (countOf(status.workloadObservedGeneration) ?? 0) < (wanted ?? 0)) return UNSEEN;
  const phases = { ready: ['Healthy'], failed: ['Degraded'], suspended: ['Paused'] };
  const verdict = status.phase ? byPhase(facts, 'phase', status.phase, phases) : (conventionalHealth(facts) ?? UNSEEN);
  if (verdict.health === 'Ready') return isTrue(spec.paused) ? suspended('its rollout is paused') : verdict;
  return countOf(status.availableReplicas) ? { ...verdict, serving: true } : verdict;
}

/** `Active=False` only means that there is nothing to do. */
function scalerHealth(facts: HealthInputs): Health {
  return (
    ifTrue(facts, 'Paused', suspended, 'its scaling is paused') ??
    ifTrue(facts, 'Fallback', failed, 'its triggers fail, so it holds its fallback replicas') ??
    allTrue(facts, 'Ready')
  );
}

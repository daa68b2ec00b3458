// The operators that make AWS resources: ACK, Crossplane, Karpenter and the load balancer controller.
import { conventionalHealth } from '../conventions/conventions.ts';
import {
  because,
  conditionOf,
  failed,
  failedIfLasting,
  type Health,
  type HealthInputs,
  isUnseen,
  ready,
  UNSEEN,
} from '../rule.ts';
import { allTrue, awaiting, each, ifTrue, type OperatorRules } from './rule-builders.ts';

export const AWS_RULES: OperatorRules = {
  '*.services.k8s.aws': { '*': ackHealth },
  '*.crossplane.io': { '*': managedHealth },
  '*.upbound.io': { '*': managedHealth },
  'pkg.crossplane.io': each('Provider Configuration Function', awaiting('Installed', 'Healthy')),
  'apiextensions.crossplane.io': { CompositeResourceDefinition: awaiting('Established') },
  'karpenter.sh': each('NodePool NodeClaim', karpenterHealth),
  'karpenter.k8s.aws': { EC2NodeClass: karpenterHealth },
  'eks.amazonaws.com': { NodeClass: karpenterHealth },
  'elbv2.k8s.aws': { TargetGroupBinding: targetGroupHealth },
};

/** ACK retries what it calls recoverable, and leaves what it calls terminal until the spec changes. */
function ackHealth(facts: HealthInputs): Health {
  const recoverable = conditionOf(facts, 'ACK.Recoverable', 'True');
  return (
    ifTrue(facts, 'ACK.Terminal', failed, 'AWS has refused it') ??
    (recoverable ? failedIfLasting(facts, 'it is being retried', recoverable) : allTrue(facts, 'ACK.ResourceSynced'))
  );
}

/** `Ready` speaks of the outside resource, and stays true while `Synced` says that the spec cannot be applied to it. */
function managedHealth(facts: HealthInputs): Health | undefined {
  const isManaged = facts.spec.forProvider !== undefined || facts.status.atProvider !== undefined;
  if (!isManaged) return undefined;
  const operation = conditionOf(facts, 'LastAsyncOperation', 'False');
  if (operation) return failedIfLasting(facts, 'its last operation has failed', operation);
  return allTrue(facts, 'Synced', 'Ready');
}

/** `Ready` is made from the other conditions, but for those such as `Drifted` that only tell of disruption to come. */
function karpenterHealth(facts: HealthInputs): Health | undefined {
  // Before v1, a NodePool or a node class may have no conditions at all.
  if (!facts.apiVersion.endsWith('/v1') && facts.conditions.length === 0) return undefined;
  const invalid = conditionOf(facts, 'ValidationSucceeded', 'False');
  const verdict = allTrue(facts, 'Ready');
  // A node class is also called invalid while it waits for its subnets and images to be resolved.
  const isInvalid = invalid && verdict !== UNSEEN && invalid.reason !== 'DependenciesNotReady';
  return isInvalid ? failed(because('it is not valid', invalid)) : verdict;
}

/** The controller records the generation once it has registered the targets. Only its later versions add conditions. */
function targetGroupHealth(facts: HealthInputs): Health {
  return conventionalHealth(facts) ?? (isUnseen(facts) ? UNSEEN : ready());
}

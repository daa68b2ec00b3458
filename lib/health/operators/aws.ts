// The operators that make AWS resources: ACK, Crossplane, Karpenter and the load balancer controller.
import { conventionalHealth } from '../conventions/conventions.ts';
import {
  conditionOf,
  failedIfLasting,
  Health,
  type HealthInputs,
  isUnobserved,
  NOT_OBSERVED,
  withCause,
} from '../rule.ts';
import { allTrue, forKinds, ifTrue, type OperatorRules, requireConditions } from './rule-builders.ts';

export const AWS_RULES: OperatorRules = {
  '*.services.k8s.aws': { '*': ackHealth },
  '*.crossplane.io': { '*': managedHealth },
  '*.upbound.io': { '*': managedHealth },
  'pkg.crossplane.io': forKinds('Provider Configuration Function', requireConditions('Installed', 'Healthy')),
  'apiextensions.crossplane.io': { CompositeResourceDefinition: requireConditions('Established') },
  'karpenter.sh': forKinds('NodePool NodeClaim', karpenterHealth),
  'karpenter.k8s.aws': { EC2NodeClass: karpenterHealth },
  'eks.amazonaws.com': { NodeClass: karpenterHealth },
  'elbv2.k8s.aws': { TargetGroupBinding: targetGroupHealth },
};

/**
 * ACK retries an error that it calls recoverable. After a terminal one, it does nothing until the
 * spec changes.
 */
function ackHealth(inputs: HealthInputs): Health {
  const recoverable = conditionOf(inputs, 'ACK.Recoverable', 'True');
  return (
    ifTrue(inputs, 'ACK.Terminal', Health.failed, 'AWS has refused it') ??
    (recoverable ? failedIfLasting(inputs, 'it is being retried', recoverable) : allTrue(inputs, 'ACK.ResourceSynced'))
  );
}

/**
 * A Crossplane managed resource. `Ready` describes the external resource, and stays true even when
 * the spec cannot be applied to it. Only `Synced` shows that.
 */
function managedHealth(inputs: HealthInputs): Health | undefined {
  const isManaged = inputs.spec.forProvider !== undefined || inputs.status.atProvider !== undefined;
  if (!isManaged) return undefined;
  const operation = conditionOf(inputs, 'LastAsyncOperation', 'False');
  if (operation) return failedIfLasting(inputs, 'its last operation has failed', operation);
  return allTrue(inputs, 'Synced', 'Ready');
}

/**
 * Karpenter's `Ready` sums up its other conditions, except those such as `Drifted` that only
 * announce a coming disruption.
 */
function karpenterHealth(inputs: HealthInputs): Health | undefined {
  // Before v1, a NodePool or a node class may have no conditions at all.
  if (!inputs.apiVersion.endsWith('/v1') && inputs.conditions.length === 0) return undefined;
  const invalid = conditionOf(inputs, 'ValidationSucceeded', 'False');
  const verdict = allTrue(inputs, 'Ready');
  // A node class is also called invalid while it waits for its subnets and images to be resolved.
  const isInvalid = invalid && verdict !== NOT_OBSERVED && invalid.reason !== 'DependenciesNotReady';
  return isInvalid ? Health.failed(withCause('it is not valid', invalid)) : verdict;
}

/**
 * The controller records the generation once it has registered the targets. Only its later versions
 * add conditions.
 */
function targetGroupHealth(inputs: HealthInputs): Health {
  return conventionalHealth(inputs) ?? (isUnobserved(inputs) ? NOT_OBSERVED : Health.ready());
}

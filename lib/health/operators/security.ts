// The operators for certificates, secrets and policy.
import { conditionOf, Health, type HealthInputs, isStale, withCause } from '../rule.ts';
import { allTrue, forKinds, ifTrue, type OperatorRules, requireConditions } from './rule-builders.ts';

export const SECURITY_RULES: OperatorRules = {
  'cert-manager.io': {
    Certificate: certificateHealth,
    CertificateRequest: requestHealth,
    ...forKinds('Issuer ClusterIssuer', requireConditions('Ready')),
  },
  'trust.cert-manager.io': { Bundle: requireConditions('Synced') },
  'awspca.cert-manager.io': forKinds('AWSPCAIssuer AWSPCAClusterIssuer', requireConditions('Ready')),
  'external-secrets.io': forKinds(
    'ExternalSecret PushSecret SecretStore ClusterSecretStore',
    requireConditions('Ready'),
  ),
  'kyverno.io': forKinds('Policy ClusterPolicy', policyHealth),
};

function certificateHealth(inputs: HealthInputs): Health {
  const verdict = allTrue(inputs, 'Ready');
  const issuing = conditionOf(inputs, 'Issuing');
  if (!issuing || isStale(inputs, issuing)) return verdict;
  // A renewal leaves `Ready` true, since the present certificate still matches the spec and has not
  // expired.
  if (verdict.health === 'Ready' && issuing.reason === 'Renewing') return verdict;
  if (issuing.status === 'True') return Health.progressing(withCause('it is being issued', issuing));
  return issuing.reason === 'Failed' ? Health.failed(withCause('it could not be issued', issuing)) : verdict;
}

/** cert-manager never retries a CertificateRequest, so a failure counts at once. */
function requestHealth(inputs: HealthInputs): Health {
  const readiness = conditionOf(inputs, 'Ready', 'False');
  if (readiness?.reason === 'Failed') return Health.failed(withCause('it has failed', readiness));
  return (
    ifTrue(inputs, 'Denied', Health.failed, 'it is denied') ??
    ifTrue(inputs, 'InvalidRequest', Health.failed, 'it is not valid') ??
    allTrue(inputs, 'Ready')
  );
}

/** Older versions of Kyverno have only the flag `ready`, which the conventions read. */
function policyHealth(inputs: HealthInputs): Health | undefined {
  return inputs.conditions.length === 0 && inputs.status.ready !== undefined ? undefined : allTrue(inputs, 'Ready');
}

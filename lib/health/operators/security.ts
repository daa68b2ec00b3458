// The operators for certificates, secrets and policy.
import { because, conditionOf, failed, type Health, type HealthInputs, isStale, progressing } from '../rule.ts';
import { allTrue, awaiting, each, ifTrue, type OperatorRules } from './rule-builders.ts';

export const SECURITY_RULES: OperatorRules = {
  'cert-manager.io': {
    Certificate: certificateHealth,
    CertificateRequest: requestHealth,
    ...each('Issuer ClusterIssuer', awaiting('Ready')),
  },
  'trust.cert-manager.io': { Bundle: awaiting('Synced') },
  'awspca.cert-manager.io': each('AWSPCAIssuer AWSPCAClusterIssuer', awaiting('Ready')),
  'external-secrets.io': each('ExternalSecret PushSecret SecretStore ClusterSecretStore', awaiting('Ready')),
  'kyverno.io': each('Policy ClusterPolicy', policyHealth),
};

function certificateHealth(facts: HealthInputs): Health {
  const verdict = allTrue(facts, 'Ready');
  const issuing = conditionOf(facts, 'Issuing');
  if (!issuing || isStale(facts, issuing)) return verdict;
  // A renewal leaves `Ready` true, since the present certificate still matches the spec and has not expired.
  if (verdict.health === 'Ready' && issuing.reason === 'Renewing') return verdict;
  if (issuing.status === 'True') return progressing(because('it is being issued', issuing));
  return issuing.reason === 'Failed' ? failed(because('it could not be issued', issuing)) : verdict;
}

/** A request is never tried again. */
function requestHealth(facts: HealthInputs): Health {
  const readiness = conditionOf(facts, 'Ready', 'False');
  if (readiness?.reason === 'Failed') return failed(because('it has failed', readiness));
  return (
    ifTrue(facts, 'Denied', failed, 'it is denied') ??
    ifTrue(facts, 'InvalidRequest', failed, 'it is not valid') ??
    allTrue(facts, 'Ready')
  );
}

/** Older versions of Kyverno have only the flag `ready`, which the conventions read. */
function policyHealth(facts: HealthInputs): Health | undefined {
  return facts.conditions.length === 0 && facts.status.ready !== undefined ? undefined : allTrue(facts, 'Ready');
}

// The Gateway API and Istio.
import { conventionalHealth, readParentConditions } from '../conventions/conventions.ts';
import {
  conditionOf,
  fieldsOf,
  Health,
  type HealthInputs,
  itemsOf,
  NOT_OBSERVED,
  parseConditions,
  type RawFields,
  textOf,
  withCause,
  worstOf,
} from '../rule.ts';
import { allTrue, byPhase, forKinds, type OperatorRules, requireConditions } from './rule-builders.ts';

export const NETWORK_RULES: OperatorRules = {
  'gateway.networking.k8s.io': {
    GatewayClass: requireConditions('Accepted'),
    Gateway: gatewayHealth,
    ...forKinds('HTTPRoute GRPCRoute TLSRoute TCPRoute UDPRoute', routeHealth),
  },
  '*.istio.io': { '*': istioHealth },
  'install.istio.io': { IstioOperator: installationHealth },
};

function gatewayHealth(inputs: HealthInputs): Health {
  // `Programmed` was called `Ready` before v1.
  const older = !conditionOf(inputs, 'Programmed') && conditionOf(inputs, 'Ready');
  const own = older ? allTrue(inputs, 'Ready') : allTrue(inputs, 'Accepted', 'Programmed');
  return own === NOT_OBSERVED ? own : (worstOf([own, ...readParentConditions(inputs)]) ?? own);
}

/**
 * Each parent that the spec names must have an entry in status. An entry for a parent that the spec
 * no longer names is ignored.
 */
function routeHealth(inputs: HealthInputs): Health | undefined {
  const verdicts = itemsOf(inputs.spec.parentRefs).flatMap((parent) => {
    const entries = itemsOf(inputs.status.parents).filter(
      ({ parentRef, conditions }) =>
        parseConditions(conditions).length > 0 && isSameParent(parent, fieldsOf(parentRef), inputs),
    );
    if (entries.length > 0) return readParentConditions({ ...inputs, status: { parents: entries } });
    // Some meshes attach a route to a Service without writing a status.
    return parent.kind === 'Service'
      ? []
      : Health.progressing(`its parent ${textOf(parent.name)} has not accepted it yet`);
  });
  return worstOf(verdicts);
}

/**
 * Controllers differ in how much of a reference they repeat, so only what both sides state is
 * compared.
 */
function isSameParent(parent: RawFields, reported: RawFields, { metadata }: HealthInputs): boolean {
  const wanted: RawFields = { namespace: metadata.namespace, ...parent };
  return ['name', 'namespace', 'kind', 'sectionName', 'port'].every(
    (field) => wanted[field] === undefined || reported[field] === undefined || wanted[field] === reported[field],
  );
}

/**
 * Istio writes a status only where its analysis is switched on, so an object without one is ready.
 */
function istioHealth(inputs: HealthInputs): Health {
  const error = itemsOf(inputs.status.validationMessages).find(({ level }) => level === 'ERROR');
  if (!error) return conventionalHealth(inputs) ?? Health.ready();
  const { code, name } = fieldsOf(error.type);
  return Health.failed(withCause('Istio finds an error in it', { reason: code, message: name }));
}

/**
 * An IstioOperator is now only input for `istioctl`. It has a status only where the older
 * in-cluster operator runs.
 */
function installationHealth(inputs: HealthInputs): Health | undefined {
  const { status } = inputs.status;
  if (status === undefined) return undefined;
  // Some versions write the number of the enum's value.
  const name = ['NONE', 'UPDATING', 'RECONCILING', 'HEALTHY', 'ERROR'][Number(textOf(status))] ?? status;
  return byPhase(inputs, 'status', name, { ready: ['HEALTHY'], failed: ['ERROR'] });
}

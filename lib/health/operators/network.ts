// The Gateway API and Istio.
import { conventionalHealth, readAnswers } from '../conventions/conventions.ts';
import {
  because,
  conditionOf,
  type Fields,
  failed,
  fieldsOf,
  gravestOf,
  type Health,
  type HealthInputs,
  itemsOf,
  progressing,
  ready,
  reportsOf,
  textOf,
  UNSEEN,
} from '../rule.ts';
import { allTrue, awaiting, byPhase, each, type OperatorRules } from './rule-builders.ts';

export const NETWORK_RULES: OperatorRules = {
  'gateway.networking.k8s.io': {
    GatewayClass: awaiting('Accepted'),
    Gateway: gatewayHealth,
    ...each('HTTPRoute GRPCRoute TLSRoute TCPRoute UDPRoute', routeHealth),
  },
  '*.istio.io': { '*': istioHealth },
  'install.istio.io': { IstioOperator: installationHealth },
};

function gatewayHealth(facts: HealthInputs): Health {
  // `Programmed` was called `Ready` before v1.
  const older = !conditionOf(facts, 'Programmed') && conditionOf(facts, 'Ready');
  const own = older ? allTrue(facts, 'Ready') : allTrue(facts, 'Accepted', 'Programmed');
  return own === UNSEEN ? own : (gravestOf([own, ...readAnswers(facts)]) ?? own);
}

/** Each parent that the spec names must have answered. An answer from one that it no longer names does not count. */
function routeHealth(facts: HealthInputs): Health | undefined {
  const verdicts = itemsOf(facts.spec.parentRefs).flatMap((parent) => {
    const answers = itemsOf(facts.status.parents).filter(
      ({ parentRef, conditions }) => reportsOf(conditions).length > 0 && isAnswerTo(parent, fieldsOf(parentRef), facts),
    );
    if (answers.length > 0) return readAnswers({ ...facts, status: { parents: answers } });
    // Some meshes attach a route to a Service without writing a status.
    return parent.kind === 'Service' ? [] : progressing(`its parent ${textOf(parent.name)} has not accepted it yet`);
  });
  return gravestOf(verdicts);
}

/** Controllers differ in how much of a reference they repeat, so only what both sides state is compared. */
function isAnswerTo(parent: Fields, answered: Fields, { metadata }: HealthInputs): boolean {
  const wanted: Fields = { namespace: metadata.namespace, ...parent };
  return ['name', 'namespace', 'kind', 'sectionName', 'port'].every(
    (field) => wanted[field] === undefined || answered[field] === undefined || wanted[field] === answered[field],
  );
}

/** Istio writes a status only where its analysis is switched on, so silence is no reason to wait. */
function istioHealth(facts: HealthInputs): Health {
  const error = itemsOf(facts.status.validationMessages).find(({ level }) => level === 'ERROR');
  if (!error) return conventionalHealth(facts) ?? ready();
  const { code, name } = fieldsOf(error.type);
  return failed(because('Istio finds an error in it', { reason: code, message: name }));
}

/** Today it is only input for `istioctl`, and has a status only where the older in-cluster operator runs. */
function installationHealth(facts: HealthInputs): Health | undefined {
  const { status } = facts.status;
  if (status === undefined) return undefined;
  // Some versions write the number of the enum's value.
  const name = ['NONE', 'UPDATING', 'RECONCILING', 'HEALTHY', 'ERROR'][Number(textOf(status))] ?? status;
  return byPhase(facts, 'status', name, { ready: ['HEALTHY'], failed: ['ERROR'] });
}

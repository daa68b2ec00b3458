import type { Deployment } from '../core/kinds.ts';
import { groupOf, type Live } from '../core/object.ts';
import { groupKindOf } from './identity.ts';

export interface Health {
  health: 'Ready' | 'Progressing' | 'Failed' | 'Suspended' | 'Terminating';
  message: string;
}

/** A Deployment is ready when its rollout has finished. Any other kind is ready once it exists. */
export function healthOf(object: Live): Health {
  if (object.metadata.deletionTimestamp) return { health: 'Terminating', message: 'it is being deleted' };
  const isDeployment = groupKindOf({ group: groupOf(object), kind: object.kind }) === 'Deployment.apps';
  return isDeployment ? deploymentHealth(object as Live<object>) : { health: 'Ready', message: '' };
}

function deploymentHealth({ metadata, spec, status = {} }: Live<NonNullable<typeof Deployment.body>>): Health {
  const progressing = (message: string): Health => ({ health: 'Progressing', message });
  const { observedGeneration = 0, replicas = 0, updatedReplicas = 0, availableReplicas = 0, conditions = [] } = status;
  const wanted = spec?.replicas ?? 1;
  if (spec?.paused) return { health: 'Suspended', message: 'its rollout is paused' };
  // Until then, every count and condition speaks of an earlier spec.
  if (observedGeneration < (metadata.generation ?? 0))
    return progressing('its controller has not seen the latest spec');
  const overdue = conditions.find(({ reason }) => reason === 'ProgressDeadlineExceeded');
  if (overdue) return { health: 'Failed', message: overdue.message ?? 'its rollout has passed its deadline' };
  const refused = conditions.find(({ type, status }) => type === 'ReplicaFailure' && status === 'True');
  if (refused) return progressing(refused.message ?? 'its pods cannot be created');
  if (updatedReplicas < wanted) return progressing(`${updatedReplicas} of ${wanted} replicas are updated`);
  if (replicas > wanted) return progressing(`${replicas} replicas are running where ${wanted} should be`);
  if (availableReplicas < wanted) return progressing(`${availableReplicas} of ${wanted} replicas are available`);
  return { health: 'Ready', message: '' };
}

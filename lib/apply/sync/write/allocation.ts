// A renamed Service cannot be created while its predecessor holds its node port or its address, and
// the predecessor is not normally pruned until the new one exists. This finds the Services that
// have to be pruned early.
import { isStatus } from '../../../api/errors.ts';
import { Service } from '../../../api/kinds.ts';
import type { Kind } from '../../../api/object.ts';
import type { ApplyContext } from '../../context.ts';
import { groupKindOf, type Identifier } from '../../manifests/identity.ts';
import type { PlannedObject } from '../../manifests/plan.ts';
import { type Path, valueAt, withoutPaths } from '../../paths.ts';

/**
 * The dropped Services that hold a port or an address which this object asks for. It returns none
 * unless a dry run shows that the object is acceptable in every other way, so that nothing is
 * deleted in vain.
 */
export async function findHoldersOfAllocation(
  { target }: ApplyContext,
  object: PlannedObject,
  dropped: readonly Identifier[],
): Promise<Identifier[]> {
  if (object.error !== undefined) return [];
  const { identifier, draft } = object;
  const holders: Identifier[] = [];
  const freed: Path[] = [];
  for (const candidate of dropped.filter((each) => groupKindOf(each) === 'Service')) {
    const shared = sharedAllocations(draft, await target.asAccount.get(Service, candidate));
    if (shared.length > 0) holders.push(candidate);
    freed.push(...shared);
  }
  if (holders.length === 0) return [];
  try {
    const exists = await target.asAccount.get(Service, identifier);
    const rest = withoutPaths(draft, freed);
    await target.asAccount[exists ? 'apply' : 'create'](Service as Kind, rest, { dryRun: true });
    return holders;
  } catch (error) {
    if (isStatus(error, 400, 403, 422)) return [];
    throw error;
  }
}

/** The paths in a Service's manifest that ask for a port or an address which `holder` has. */
export function sharedAllocations(draft: unknown, holder: unknown): Path[] {
  const held = allocationsIn(holder).map((place) => valueAt(holder, place));
  return allocationsIn(draft).filter((place) => held.includes(valueAt(draft, place)));
}

function allocationsIn(service: unknown): Path[] {
  const indexesOf = (field: string): number[] => [...((valueAt(service, ['spec', field]) ?? []) as unknown[]).keys()];
  return [
    ['spec', 'clusterIP'],
    ['spec', 'healthCheckNodePort'],
    ...indexesOf('clusterIPs').map((index) => ['spec', 'clusterIPs', index]),
    ...indexesOf('ports').map((index) => ['spec', 'ports', index, 'nodePort']),
  ].filter((place) => ![undefined, '', 'None', 0].includes(valueAt(service, place) as string));
}

import { messageOf } from '../../api/errors.ts';
import type { ApplyContext } from '../context.ts';
import { inDeletionStages } from '../manifests/order.ts';
import { type RemovalOptions, Remover } from '../prune/remover.ts';
import type { InventoryEntry } from '../status/schema.ts';
import { previewOf, withoutWrites } from './apply.ts';
import type { ObjectPreview } from './schema.ts';

/**
 * The objects to remove, in an order in which a verdict depends only on those before it. A role comes
 * after its bindings, and a Namespace after what is in it.
 */
export function inRemovalOrder(dropped: readonly InventoryEntry[]): InventoryEntry[] {
  return inDeletionStages(dropped.filter(({ kept }) => !kept)).flat();
}

export class RemovalPreview {
  readonly #remover: Remover;
  readonly #kept: InventoryEntry[];

  /** `kept` are the objects that have been kept, or that an earlier part of the preview would keep. */
  constructor(context: ApplyContext, options: RemovalOptions, kept: readonly InventoryEntry[]) {
    this.#kept = [...kept];
    this.#remover = new Remover(withoutWrites(context), options, this.#kept);
  }

  /** Undefined if the object has gone already, or is no longer the Work's. */
  async of(identifier: InventoryEntry): Promise<ObjectPreview | undefined> {
    const removal = await this.#remover.remove(identifier);
    switch (removal.outcome) {
      case 'gone':
        return removal.wasDeleted ? previewOf(identifier, { action: 'prune' }) : undefined;
      // After a deletion that was a dry run, the object is still there.
      case 'terminating':
        return previewOf(identifier, { action: 'prune' });
      case 'kept':
        this.#kept.push(identifier);
        return previewOf(identifier, { action: 'keep', note: removal.reason });
      case 'deferred': {
        const isHandedOver = (await this.#remover.findSuccessors(identifier)).length > 0;
        return previewOf(identifier, { action: isHandedOver ? 'keep' : 'prune', note: removal.message });
      }
      case 'failed':
        return previewOf(identifier, { action: 'fail', note: `it cannot be pruned: ${messageOf(removal.error)}` });
    }
  }
}

// A Work's siblings are the other Works in its namespace that target the same cluster. They belong
// to the same tenant, so an object that one of them wants is not deleted.
import { type Identifier, identityOf } from '../manifests/identity.ts';

/** An object of a sibling Work, or of a Work that a ResourceBinding is going to create. */
export interface SiblingObject {
  /**
   * If it comes from a manifest, it has a namespace even if its kind has none, since only the
   * cluster could say.
   */
  identifier: Identifier;
  /** The name of that Work. */
  work: string;
  /**
   * That Work is being deleted, and wants nothing any more. Its objects may still be on their way
   * out.
   */
  leaving: boolean;
}

/** Each list is fetched when it is first needed, and only once. */
export interface SiblingWorks {
  /** The objects in the siblings' manifests. */
  listDesired(): Promise<SiblingObject[]>;
  /**
   * The objects in the siblings' inventories, whether or not they still list them. It costs a read
   * for each ResourceBinding.
   */
  listInventories(): Promise<SiblingObject[]>;
  /**
   * Has a sibling reconciled. It would not notice a released object by itself, since a change to an
   * object triggers only its owner.
   */
  requestReconcile(work: string): Promise<void>;
}

/**
 * Whether a manifest's identifier, with the default namespace filled in, names that object. The
 * namespace is ignored if the object is cluster-scoped.
 */
export function refersTo(written: Identifier, object: Identifier): boolean {
  return identityOf({ ...written, namespace: object.namespace && written.namespace }) === identityOf(object);
}

// What the other Works of a namespace want in the same cluster. They are the same tenant's, so their wishes count.
import { type Identifier, identityOf } from '../manifests/identity.ts';

/** An object in the manifests of another Work, or of a binding that will make one. */
export interface SiblingObject {
  /** It has a namespace even if its kind has none, since only the cluster could say. */
  identifier: Identifier;
  /** The name of that Work. */
  work: string;
  /** That Work is being deleted, and wants nothing any more. Its objects may still be on their way out. */
  leaving: boolean;
}

export interface SiblingWorks {
  /** Asked for only when something is to be removed, and answered once. */
  listings(): Promise<SiblingObject[]>;
  /** What those Works have in the cluster at present, whatever they list. It costs a read for each binding. */
  holdings(): Promise<SiblingObject[]>;
  /** Asks a Work for a reconcile, since a change to an object wakes only its owner. */
  wake(work: string): Promise<void>;
}

/** Whether a manifest's identifier, with the default namespace filled in, stands for that object. */
export function refersTo(written: Identifier, object: Identifier): boolean {
  return identityOf({ ...written, namespace: object.namespace && written.namespace }) === identityOf(object);
}

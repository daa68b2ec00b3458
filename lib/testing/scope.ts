import { isStatus } from '../api/errors.ts';
import { Namespace } from '../api/kinds.ts';
import type { Kube } from '../api/kube.ts';
import { type Kind, type Ref, resourceName } from '../api/object.ts';

/**
 * Which objects belong to one test. Tests share a control plane, and each must reconcile only its own:
 * those in its namespaces, and its cluster-scoped objects. A namespace or a cluster-scoped object is
 * the test's if the kit created it, or if its name begins with that of the test's first namespace.
 */
export class TestScope {
  readonly namespace: string;
  /** The cluster-scoped objects that the kit has created. */
  readonly #created: { kind: Kind<unknown>; name: string }[] = [];

  constructor(namespace: string) {
    this.namespace = namespace;
  }

  /** Adds a cluster-scoped object, which is then deleted at the end of the test. */
  add(kind: Kind<unknown>, name: string): void {
    this.#created.push({ kind, name });
  }

  /** Without `kind`, a cluster-scoped object goes by its name alone. */
  has({ namespace, name }: Ref, kind?: Kind<unknown>): boolean {
    if (namespace) return this.has({ name: namespace }, Namespace);
    const isOfKind = (other: Kind<unknown>): boolean => !kind || resourceName(other) === resourceName(kind);
    return name.startsWith(this.namespace) || this.#created.some((each) => each.name === name && isOfKind(each.kind));
  }

  /**
   * Deletes the test's namespaces and cluster-scoped objects. The finalizers of the `reconciled` kinds
   * are removed first: no reconciler is left to run them, so they would keep their objects for ever.
   */
  async clear(kube: Kube, reconciled: readonly Kind<unknown>[]): Promise<void> {
    const ignoringAbsence = (error: unknown): never[] => {
      if (!isStatus(error, 404)) throw error;
      return [];
    };
    for (const kind of [...reconciled, Namespace]) {
      const objects = await kube.list(kind).catch(ignoringAbsence);
      for (const { metadata } of objects.filter((object) => this.has(object.metadata, kind))) {
        if (metadata.finalizers?.length) {
          await kube.patch(kind, metadata, { metadata: { finalizers: null } }).catch(ignoringAbsence);
        }
        if (!kind.namespaced && !metadata.deletionTimestamp) await kube.delete(kind, metadata);
      }
    }
    for (const { kind, name } of this.#created) if (kind.kind !== Namespace.kind) await kube.delete(kind, { name });
  }
}

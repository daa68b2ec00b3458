import { type Key, keyText, MANAGED_LABEL, ownerOf } from '../api/key.ts';
import { isObjectName, type Kind, type LiveMetadata } from '../api/object.ts';
import { selectorText } from '../api/values/labels.ts';
import { ControllerFailure } from '../core/failure-record.ts';
import { fitsScope } from '../core/key.ts';
import type { ReconcilerOutline } from '../core/outline.ts';
import { hasFinalizerOf, isSelected } from '../core/selection.ts';
import { listMetadataPages } from './client/pages.ts';
import type { Cluster } from './cluster.ts';

/**
 * The keys of all that a reconciler must look at in a cluster, a page at a time and each once. For
 * a controller that includes objects that have gone or are no longer selected, as long as they have
 * left a finalizer, a child or a ControllerFailure behind.
 */
export async function* listReconciledKeys(
  cluster: Cluster,
  { name: reconciler, resource, controller, children }: ReconcilerOutline,
  signal: AbortSignal,
): AsyncGenerator<Key[]> {
  const listed = new Set<string>();
  const unlisted = (key: Key): boolean => !listed.has(keyText(key)) && Boolean(listed.add(keyText(key)));

  // No selector finds a finalizer, so a controller that adds them lists the whole kind.
  const labelSelector = controller?.finalizes ? undefined : selectorText(controller?.select.labels);
  for await (const page of listIfServed(cluster, resource, labelSelector, signal)) {
    const keys = page
      .filter(
        (metadata) => !controller || isSelected(controller.select, metadata) || hasFinalizerOf(reconciler, metadata),
      )
      .filter(({ name }) => isObjectName(name))
      .map(({ namespace = '', name }) => ({ reconciler, cluster: cluster.name, namespace, name }));
    yield controller ? keys.filter(unlisted) : keys;
  }

  for (const kind of controller ? [ControllerFailure, ...children] : []) {
    for await (const page of listIfServed(cluster, kind, `${MANAGED_LABEL}=${reconciler}`, signal)) {
      yield page
        .flatMap((metadata) => ownerOf(metadata) ?? [])
        .filter((key) => key.reconciler === reconciler && key.cluster === cluster.name && fitsScope(key, resource))
        .filter(unlisted);
    }
  }
}

/** A cluster that does not have a kind's CRD has no objects of it. */
export async function* listIfServed(
  cluster: Cluster,
  kind: Kind<unknown>,
  labelSelector: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<LiveMetadata[]> {
  try {
    for await (const { items } of listMetadataPages(cluster.connection, kind, { labelSelector }, signal)) {
      yield items.map(({ metadata }) => metadata);
    }
  } catch (error) {
    if (!(await cluster.provesUnserved(error, kind, signal))) throw error;
  }
}

import type { Draft, Kind, Metadata } from '../../api/object.ts';
import { SYSTEM_NAMESPACE } from '../../core/settings.ts';

/**
 * Builds an object of a built-in kind, with its body checked against that kind's type. A namespaced
 * object is put in `outrigger-system`.
 */
export function manifest<Body>(kind: Kind<Body>, metadata: Metadata, body?: NoInfer<Body>): Draft {
  return {
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    metadata: { ...metadata, ...(kind.namespaced && { namespace: SYSTEM_NAMESPACE }) },
    ...body,
  };
}

/** Without this annotation, Flux would replace each `${…}` in the object as one of its variables. */
export const NO_FLUX_SUBSTITUTION = { 'kustomize.toolkit.fluxcd.io/substitute': 'disabled' } as const;

/**
 * Tells Argo CD and Flux not to delete the object when it is removed from Git. Deleting a CRD would
 * delete all its objects too.
 */
export function neverPruned(object: Draft): Draft {
  const annotations = {
    ...object.metadata.annotations,
    ...NO_FLUX_SUBSTITUTION,
    'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
    'kustomize.toolkit.fluxcd.io/prune': 'disabled',
  };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/**
 * Labels the objects, so that a selector can find the ones to delete when a cluster changes its
 * event mode or Outrigger is removed.
 */
export function asComponent(component: string, objects: readonly Draft[]): Draft[] {
  const ours = { 'app.kubernetes.io/part-of': 'outrigger', 'app.kubernetes.io/component': component };
  return objects.map((object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...object.metadata.labels, ...ours } },
  }));
}

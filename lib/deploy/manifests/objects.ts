import type { Draft, Kind, Metadata } from '../../api/object.ts';
import { SYSTEM_NAMESPACE } from '../../core/settings.ts';

/** An object of a built-in kind, its body checked against that kind's type. A namespaced one is in our namespace. */
export function manifest<Body>(kind: Kind<Body>, metadata: Metadata, body?: NoInfer<Body>): Draft {
  return {
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    metadata: { ...metadata, ...(kind.namespaced && { namespace: SYSTEM_NAMESPACE }) },
    ...body,
  };
}

/** Flux would take each `${…}` in the object for a variable of its own. */
export const VERBATIM = { 'kustomize.toolkit.fluxcd.io/substitute': 'disabled' } as const;

/** Argo CD and Flux delete what leaves Git. With a CRD would go all its objects. */
export function neverPruned(object: Draft): Draft {
  const annotations = {
    ...object.metadata.annotations,
    ...VERBATIM,
    'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
    'kustomize.toolkit.fluxcd.io/prune': 'disabled',
  };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/** Labels the objects, so that one selector finds what a change of mode or a removal has to delete. */
export function asComponent(component: string, objects: readonly Draft[]): Draft[] {
  const ours = { 'app.kubernetes.io/part-of': 'outrigger', 'app.kubernetes.io/component': component };
  return objects.map((object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...object.metadata.labels, ...ours } },
  }));
}

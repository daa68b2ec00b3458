import { Secret } from '../../../lib/api/index.ts';
import { readManifests } from '../../../lib/apply/index.ts';
import { pack } from '../../../lib/cli/commands/bind/pack.ts';
import { Bundle } from '../../../lib/reconcilers/bundle/resource.ts';

/** Packs manifests as `outrigger bind` does. `store` puts the result into the namespace. */
export function bundled(kube, namespace, manifests) {
  const { bundles, secrets } = pack(readManifests(manifests), { name: 'app', namespace });
  const names = bundles.map(({ metadata }) => metadata.name);
  const store = async () => {
    for (const secret of secrets) await kube.apply(Secret, secret);
    for (const bundle of bundles) await kube.apply(Bundle, bundle);
    return names;
  };
  return { bundles, secrets, names, store };
}

export const secret = (name, stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData });

export const annotated = (manifest, annotations) => ({
  ...manifest,
  metadata: { ...manifest.metadata, annotations: { ...manifest.metadata.annotations, ...annotations } },
});

export const helmHook = (manifest, moments, policy?, weight?) =>
  annotated(manifest, {
    'helm.sh/hook': moments,
    ...(policy && { 'helm.sh/hook-delete-policy': policy }),
    ...(weight && { 'helm.sh/hook-weight': weight }),
  });

export const argoHook = (manifest, moments) => annotated(manifest, { 'argocd.argoproj.io/hook': moments });

export const job = (name, spec = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'run', image: 'app:1' }] } }, ...spec },
});

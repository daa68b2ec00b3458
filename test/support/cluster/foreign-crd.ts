/** A CRD as another project would write it. */
export function foreignCrd(group, kind, { plural = `${kind.toLowerCase()}s`, version = 'v1' } = {}) {
  const spec = { type: 'object', properties: { issuer: { type: 'string' } } };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  };
}

// Compares the schemas of CRDs, to tell whose a CRD is and which of two is newer.

export interface FieldSchema {
  description?: string;
  properties?: Record<string, FieldSchema>;
  items?: FieldSchema;
}

/** The schema of `status` in the CRD of a record, by which that is recognized as ours. */
export const RECORD_STATUS = { type: 'object', description: 'Outrigger keeps no status on a record.' } as const;

/** The schema of each version of a CRD. */
function schemasOf(crd: object): FieldSchema[] {
  const { spec } = crd as { spec: { versions: { schema?: { openAPIV3Schema?: FieldSchema } }[] } };
  return spec.versions.map(({ schema }) => schema?.openAPIV3Schema ?? {});
}

/** Our CRDs have one version. */
export function schemaOf(crd: object): FieldSchema {
  return schemasOf(crd)[0] ?? {};
}

/**
 * Whether Outrigger generated the CRD. Every release has declared the runtime's `status.retry` in
 * the schema, unless it is a record's. A label or a field manager would not be reliable, since either
 * would remain after another tool had applied its own schema over ours.
 */
export function isOwnCrd(crd: object): boolean {
  return schemasOf(crd).every(({ properties }) => {
    if (properties?.status?.description === RECORD_STATUS.description) return true;
    const { observedGeneration, conditions, retry } = properties?.status?.properties ?? {};
    return (
      observedGeneration && conditions && ['attempts', 'nextAt', 'lastError'].every((name) => retry?.properties?.[name])
    );
  });
}

/** The paths of the fields that `wanted` declares and `found` does not. */
export function missingFields(wanted: FieldSchema, found: FieldSchema, path = ''): string[] {
  if (wanted.items && found.items) return missingFields(wanted.items, found.items, path);
  return Object.entries(wanted.properties ?? {}).flatMap(([name, schema]) => {
    const counterpart = found.properties?.[name];
    return counterpart ? missingFields(schema, counterpart, `${path}${name}.`) : `${path}${name}`;
  });
}

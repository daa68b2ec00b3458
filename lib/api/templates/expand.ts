// `definitions.json` is the structure of a Job template as the embedded API server publishes it, without
// descriptions. A test keeps the two equal, and rewrites the file when it is run with `--update`.
import definitions from './definitions.json' with { type: 'json' };

/** A definition with the references in it replaced by what they name, since a CRD can have none. */
export function expandDefinition(name: string): Record<string, unknown> {
  const definition = (definitions as Record<string, object>)[name];
  return JSON.parse(JSON.stringify(definition), (_, node) => {
    if (typeof node?.$ref !== 'string') return node;
    const { $ref, ...siblings } = node;
    return { ...expandDefinition($ref), ...siblings };
  });
}

import { type Key, parseKey } from '../../api/key.ts';
import { resourceName } from '../../api/object.ts';
import type { ReconcilerOutline } from '../../api/reconciler.ts';
import { Refusal } from './request.ts';

/** The object of `cluster` that `KIND/NAMESPACE/NAME` names. It is in the path, since a Git host sends its own body. */
export function keyAt(segments: readonly string[], cluster: string, outlines: readonly ReconcilerOutline[]): Key {
  const [kind = '', namespace, name] = segments;
  if (segments.length !== 3) throw new Refusal(400, 'Name the object in the path: /wake/KIND/NAMESPACE/NAME.');
  const outline = outlines.find(({ name, resource }) =>
    [name, resource.kind.toLowerCase(), resource.plural, resourceName(resource)].includes(kind.toLowerCase()),
  );
  if (!outline) {
    const kinds = outlines.map(({ resource }) => resource.kind).join(', ');
    throw new Refusal(400, `This deployment reconciles no such kind. Choose one of: ${kinds}.`);
  }
  const key = parseKey(`${outline.name}/${cluster}/${namespace}/${name}`);
  if (!key) throw new Refusal(400, 'The namespace and the name must be lower-case letters, digits, dashes and dots.');
  return key;
}

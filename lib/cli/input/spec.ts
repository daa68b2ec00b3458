// Checks the spec of one of Outrigger's own objects as the API server would, but with no cluster.
import { ConfigError } from '../../api/errors.ts';
import type { Resource } from '../../api/resource.ts';
import { describeIssues } from '../../api/values/text.ts';
import { type Path, pointerOf, valueAt } from '../../apply/paths.ts';

/** The spec with its defaults. An unknown field is an error, which begins with `origin` like any other. */
export function parseSpec<Spec>(resource: Resource<Spec>, spec: unknown, origin: string): Spec {
  const parsed = resource.spec.safeParse(spec);
  if (!parsed.success) throw new ConfigError(`${origin}: ${describeIssues(parsed.error.issues, 'spec')}`);
  const [unknown] = droppedPaths(spec, parsed.data, ['spec']);
  if (unknown)
    throw new ConfigError(`${origin}: ${pointerOf(unknown)} is not a field. Check its spelling and its place.`);
  return parsed.data;
}

/** The fields that parsing has dropped, which are those that the schema lacks. */
function droppedPaths(written: unknown, parsed: unknown, path: Path): Path[] {
  if (parsed === undefined) return written === undefined ? [] : [path];
  if (typeof written !== 'object' || written === null) return [];
  return Object.entries(written).flatMap(([key, value]) => droppedPaths(value, valueAt(parsed, [key]), [...path, key]));
}

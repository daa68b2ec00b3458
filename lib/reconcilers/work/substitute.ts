import { type FleetCluster, firstOf, PermanentError } from '../../api/index.ts';

/**
 * Matches only `${cluster.…}`, so that other text, such as a script's `${HOME}`, passes through. A
 * second `$` in front escapes the placeholder.
 */
const PLACEHOLDER = /\$(\$?)\{cluster\.([^{}]*)(\}?)/g;
const VARIABLE = 'vars.';

/**
 * Returns the template with every placeholder filled in for one cluster. It replaces text
 * inside parsed strings, in a single pass. So whatever a variable holds, it cannot add a field,
 * change a type or refer to another variable.
 *
 * Throws `PermanentError` for a malformed placeholder or a missing variable.
 */
export function substitute<T>(template: T, cluster: Pick<FleetCluster, 'name' | 'variables'>): T {
  const missing = new Set<string>();
  const invalid = new Set<string>();

  const fill = (text: string, isKey: boolean): string =>
    text.replace(PLACEHOLDER, (whole, escaped: string, name: string, closed: string) => {
      if (escaped) return whole.slice(1);
      const variable = name.startsWith(VARIABLE) ? name.slice(VARIABLE.length) : '';
      if (!closed || !(variable || name === 'name')) {
        invalid.add(
          `${JSON.stringify(whole.slice(0, 80))} is not a placeholder. Write \${cluster.name} or \${cluster.vars.NAME}, or double the $ to keep it as text.`,
        );
      } else if (isKey) invalid.add(`${whole} is in a field's name, and only values are filled in.`);
      else if (!variable) return cluster.name;
      else if (Object.hasOwn(cluster.variables, variable)) return String(cluster.variables[variable]);
      else missing.add(variable);
      return whole;
    });

  const walk = (value: unknown): unknown => {
    if (typeof value === 'string') return fill(value, false);
    if (typeof value !== 'object' || value === null) return value;
    const before = Object.entries(value);
    const after = before.map(([key, field]) => [fill(key, true), walk(field)]);
    // What has no placeholder is not copied, so that all clusters share its memory.
    if (after.every(([key, field], index) => key === before[index]?.[0] && field === before[index]?.[1])) return value;
    return Array.isArray(value) ? after.map(([, item]) => item) : Object.fromEntries(after);
  };

  const filled = walk(template) as T;
  if (invalid.size > 0) throw new PermanentError('InvalidPlaceholder', firstOf([...invalid]));
  if (missing.size > 0) {
    const names = [...missing].sort().map((name) => JSON.stringify(name));
    throw new PermanentError(
      'MissingVariable',
      `The cluster has no variable ${names.join(' or ')}. Set it in the cluster's variables in the config, and deploy.`,
    );
  }
  return filled;
}

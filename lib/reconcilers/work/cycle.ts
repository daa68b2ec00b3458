// Finds and names a cycle of `dependsOn`, among Works or among bindings.

/** The names along a path from `start` back to itself, with `start` at both ends, if there is one. */
export async function findCycle(
  start: string,
  dependenciesOf: (name: string) => Promise<readonly string[]>,
): Promise<string[] | undefined> {
  const pathTo = new Map([[start, [start]]]);
  for (const [name, path] of pathTo) {
    for (const next of await dependenciesOf(name)) {
      if (next === start) return [...path, start];
      if (!pathTo.has(next)) pathTo.set(next, [...path, next]);
    }
  }
  return undefined;
}

export function describeCycle(names: readonly string[]): string {
  return `dependsOn forms a cycle: ${names.join(' → ')}. Remove one of these dependencies.`;
}

// The order that `after` gives the providers. It is pure.
import type { Provider } from './resource.ts';

/** The names of the providers that this one follows, directly or through others. */
export function predecessorsOf(providers: readonly Provider[], name: string): Set<string> {
  const afterOf = (each: string): string[] => providers.find((provider) => provider.name === each)?.after ?? [];
  const found = new Set(afterOf(name));
  // Iterating over a Set also visits what is added meanwhile.
  for (const each of found) for (const earlier of afterOf(each)) found.add(earlier);
  return found;
}

/** The names of the providers that follow this one, directly or through others. */
export function followersOf(providers: readonly Provider[], name: string): string[] {
  return providers.map((each) => each.name).filter((other) => predecessorsOf(providers, other).has(name));
}

/** The names of the providers that wait for themselves. The API server's rules cannot find those. */
export function findCycle(providers: readonly Provider[]): string[] {
  return providers.map(({ name }) => name).filter((name) => predecessorsOf(providers, name).has(name));
}

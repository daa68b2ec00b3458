import { posix } from 'node:path';

/** Whether a target matches one of the patterns, which are as in a shell. With none, every target does. */
export function matchesTarget(target: string, patterns: readonly string[]): boolean {
  // A target is no path, and is often a URL. So `*` must also match slashes and a leading dot.
  const flat = (text: string): string => `_${text.replaceAll('/', '\u0001').replaceAll('\\', '\u0002')}`;
  const matches = (pattern: string): boolean => pattern === target || posix.matchesGlob(flat(target), flat(pattern));
  return patterns.length === 0 || patterns.some(matches);
}

// This folder has helpers for plain values that know nothing of Kubernetes objects: durations,
// quantities, JSON with large integers and, in this file, text for messages.

/**
 * Cuts text to at most `limit` characters, and replaces those that SQS refuses or that a terminal
 * would take for commands. Line breaks and tabs stay.
 */
export function bounded(text: string, limit: number): string {
  const cut = text.length > limit ? `${text.slice(0, limit - 1)}…` : text;
  return cut
    .toWellFormed()
    .replaceAll('\r\n', '\n')
    .replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\uFFFE\uFFFF]/gu, '\uFFFD');
}

/** Makes untrusted text safe to print on one line of a terminal. */
export function oneLine(text: string, limit = 2000): string {
  return bounded(text.replace(/\s+/g, ' ').trim(), limit);
}

/** A count with its noun, such as `1 cluster` or `2 clusters`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** The first `shown` names, three by default, and then how many were left out: `a, b, c and 2 more`. */
export function listFirstFew(names: readonly string[], shown = 3): string {
  const rest = names.length - shown;
  return `${names.slice(0, shown).join(', ')}${rest > 0 ? ` and ${rest} more` : ''}`;
}

/** The first `shown` sentences, three by default, one to a line, and then how many were left out. */
export function firstOf(sentences: readonly string[], shown = 3): string {
  const rest = sentences.length - shown;
  return [...sentences.slice(0, shown), ...(rest > 0 ? [`And ${rest} more.`] : [])].join('\n');
}

/** A comparator for `sort` that gives the same order in every locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/**
 * What a zod schema found wrong, as a line for each of the first few fields. `root` prefixes their
 * paths.
 */
export function describeIssues(issues: readonly { path: PropertyKey[]; message: string }[], root = ''): string {
  return firstOf(
    issues.map(({ path, message }) => {
      const field = path.map((part) => (typeof part === 'number' ? `[${part}]` : `.${String(part)}`)).join('');
      return [`${root}${field}`.replace(/^\./, ''), message].filter(Boolean).join(': ');
    }),
  );
}

/** Cuts text to a length, and removes what SQS refuses or a terminal would obey. Line breaks and tabs stay. */
export function bounded(text: string, limit: number): string {
  const cut = text.length > limit ? `${text.slice(0, limit - 1)}…` : text;
  return cut
    .toWellFormed()
    .replaceAll('\r\n', '\n')
    .replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\uFFFE\uFFFF]/gu, '\uFFFD');
}

/** Text from outside, made fit for one line of a terminal. */
export function oneLine(text: string, limit = 2000): string {
  return bounded(text.replace(/\s+/g, ' ').trim(), limit);
}

/** `1 letter`, `2 letters`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** The first few sentences of many, and how many there are beyond them. */
export function firstOf(sentences: readonly string[], shown = 3): string {
  const rest = sentences.length - shown;
  return [...sentences.slice(0, shown), ...(rest > 0 ? [`And ${rest} more.`] : [])].join('\n');
}

/** An order that is the same in every locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** What a zod schema found wrong, field by field. */
export function describeIssues(issues: readonly { path: PropertyKey[]; message: string }[], root = ''): string {
  return firstOf(
    issues.map(({ path, message }) => {
      const field = path.map((part) => (typeof part === 'number' ? `[${part}]` : `.${String(part)}`)).join('');
      return [`${root}${field}`.replace(/^\./, ''), message].filter(Boolean).join(': ');
    }),
  );
}

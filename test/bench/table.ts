export const format = (value, digits = 0) =>
  value.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const seconds = (ms) => `${format(ms / 1000, 1)} s`;

export const verdict = (isMet) => (isMet ? 'met' : '**missed**');

/** Prints a table's head in Markdown, and returns a function that prints a row. */
export function startTable(...head) {
  const print = (...cells) => console.log(`| ${cells.join(' | ')} |`);
  console.log();
  print(...head);
  print(...head.map(() => '---'));
  return print;
}

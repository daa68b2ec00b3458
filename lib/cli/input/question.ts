import { createInterface } from 'node:readline/promises';

/** Asks on the terminal. Anything but a yes, including the end of input and an interruption, is a no. */
export async function askYesOrNo(question: string, signal: AbortSignal): Promise<boolean> {
  // In terminal mode, readline would handle Ctrl-C itself, and the process would get no SIGINT.
  using input = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  const closed = new Promise<string>((resolve) => input.once('close', () => resolve('')));
  const answer = await Promise.race([input.question(`${question} [y/N] `, { signal }).catch(() => ''), closed]);
  return /^y(es)?$/i.test(answer.trim());
}

const TERMINAL_INTERVAL_MS = 100;
const LOG_INTERVAL_MS = 2000;

/**
 * Shows progress on standard error. On a terminal it is one line that is rewritten in place, and
 * elsewhere a new line at most every two seconds. Work that ends sooner shows nothing.
 */
export class ProgressLine {
  #shownAt = performance.now();
  #onScreen = false;

  show(text: string): void {
    const { isTTY } = process.stderr;
    if (performance.now() - this.#shownAt < (isTTY ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS)) return;
    this.#shownAt = performance.now();
    this.#onScreen = isTTY;
    process.stderr.write(isTTY ? `\r\x1b[K${text}…` : `${text}…\n`);
  }

  /** Erases the line from a terminal, so that other output can follow. */
  end(): void {
    if (this.#onScreen) process.stderr.write('\r\x1b[K');
    this.#onScreen = false;
  }
}

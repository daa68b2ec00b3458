const QUIET_MS = 2000;

/** A count on standard error: one line that is rewritten on a terminal, and a line every two seconds elsewhere. */
export class Progress {
  #shownAt = performance.now();
  #onScreen = false;

  show(text: string): void {
    const { isTTY } = process.stderr;
    if (performance.now() - this.#shownAt < (isTTY ? 100 : QUIET_MS)) return;
    this.#shownAt = performance.now();
    this.#onScreen = isTTY;
    process.stderr.write(isTTY ? `\r\x1b[K${text}…` : `${text}…\n`);
  }

  end(): void {
    if (this.#onScreen) process.stderr.write('\r\x1b[K');
    this.#onScreen = false;
  }
}

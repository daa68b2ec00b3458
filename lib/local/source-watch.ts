import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type BuildFailure, build, stop } from 'esbuild';
import { userSources } from '../deploy/bundle/plugins.ts';
import { sleepUnlessAborted } from '../kube/sleep.ts';

const POLL_MS = 200;
/** While an import is missing there is no file to look at, so the sources are compiled again this often. */
const BROKEN_POLLS = 5;

/**
 * Follows some files and all that they import, packages aside. It polls, since file events are lost on shared folders
 * and differ with each editor's way of saving, and a project's sources are few.
 */
export class SourceWatch {
  readonly #always: readonly string[];
  #entries: string[] = [];
  #stamps = new Map<string, string>();
  #broken = false;

  /** These are followed throughout. */
  constructor(always: readonly string[]) {
    this.#always = always;
  }

  /**
   * Finds the imports anew, of these files or else of the same as before. Call it before the files are read for use,
   * so that no save can fall between the two unseen.
   */
  async follow(entries: readonly string[] = this.#entries): Promise<void> {
    this.#entries = [...new Set([...this.#always, ...entries].map((entry) => resolve(entry)))];
    const { files, broken } = await importsOf(this.#entries);
    const all = [...this.#entries, ...files, ...(broken ? this.#stamps.keys() : [])];
    this.#stamps = new Map(all.map((file) => [file, this.#stamps.get(file) ?? stampOf(file)]));
    this.#broken = broken;
  }

  /** True once something has been saved, or false when `signal` aborts. */
  async changed(signal: AbortSignal): Promise<boolean> {
    for (let polls = 1; !signal.aborted; polls++) {
      if (this.#restamp()) break;
      if (this.#broken && polls % BROKEN_POLLS === 0 && !(await importsOf(this.#entries)).broken) break;
      await sleepUnlessAborted(POLL_MS, signal);
    }
    // An editor may empty a file before it fills it, and a formatter may save it once more.
    do await sleepUnlessAborted(POLL_MS / 4, signal);
    while (!signal.aborted && this.#restamp());
    return !signal.aborted;
  }

  /** Whether any file differs from its stamp. */
  #restamp(): boolean {
    const before = this.#stamps;
    this.#stamps = new Map(before.keys().map((file) => [file, stampOf(file)]));
    return before.entries().some(([file, stamp]) => this.#stamps.get(file) !== stamp);
  }
}

async function importsOf(entryPoints: string[]): Promise<{ files: string[]; broken: boolean }> {
  try {
    const { metafile } = await build({
      entryPoints: entryPoints.map((file, index) => ({ in: file, out: String(index) })),
      bundle: true,
      packages: 'external',
      external: ['outrigger-k8s', 'outrigger-k8s/*'],
      platform: 'node',
      format: 'esm',
      outdir: 'unwritten',
      write: false,
      metafile: true,
      plugins: [userSources(false)],
      logLevel: 'silent',
    });
    return { files: Object.keys(metafile.inputs).map((file) => resolve(file)), broken: false };
  } catch (error) {
    const { errors = [] } = error as Partial<BuildFailure>;
    return { files: errors.flatMap(({ location }) => (location ? resolve(location.file) : [])), broken: true };
  } finally {
    await stop();
  }
}

function stampOf(file: string): string {
  try {
    const { ino, size, mtimeMs } = statSync(file);
    return `${ino} ${size} ${mtimeMs}`;
  } catch {
    return 'missing';
  }
}

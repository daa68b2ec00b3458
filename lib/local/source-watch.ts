import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type BuildFailure, build, stop } from 'esbuild';
import { userSources } from '../deploy/bundle/plugins.ts';
import { sleepUnlessAborted } from '../kube/sleep.ts';

const POLL_MS = 200;
/**
 * A missing import has no file to poll, so while the build is broken it is tried again after this
 * many polls.
 */
const POLLS_PER_REBUILD = 5;

/**
 * Watches some source files and all that they import, except packages. It polls, because file
 * system events are lost on shared folders and differ with each editor's way of saving, and a
 * project has few sources.
 */
export class SourceWatch {
  readonly #always: readonly string[];
  #entries: string[] = [];
  #stamps = new Map<string, string>();
  #broken = false;

  /** The files in `always` are watched whatever is later passed to `follow`. */
  constructor(always: readonly string[]) {
    this.#always = always;
  }

  /**
   * Works out again which files to watch, from these entry points or else from the previous ones.
   * Call it before loading the files, so that a save between the two is not missed.
   */
  async follow(entries: readonly string[] = this.#entries): Promise<void> {
    this.#entries = [...new Set([...this.#always, ...entries].map((entry) => resolve(entry)))];
    const { files, broken } = await findImports(this.#entries);
    const all = [...this.#entries, ...files, ...(broken ? this.#stamps.keys() : [])];
    this.#stamps = new Map(all.map((file) => [file, this.#stamps.get(file) ?? stampOf(file)]));
    this.#broken = broken;
  }

  /** Resolves to true once a watched file has changed, or to false when `signal` aborts. */
  async changed(signal: AbortSignal): Promise<boolean> {
    for (let polls = 1; !signal.aborted; polls++) {
      if (this.#refreshStamps()) break;
      if (this.#broken && polls % POLLS_PER_REBUILD === 0 && !(await findImports(this.#entries)).broken) break;
      await sleepUnlessAborted(POLL_MS, signal);
    }
    // Wait until the files stop changing: an editor may empty a file before it writes it, and a
    // formatter may then save it again.
    do await sleepUnlessAborted(POLL_MS / 4, signal);
    while (!signal.aborted && this.#refreshStamps());
    return !signal.aborted;
  }

  /** Takes a new stamp of every file, and returns whether any differs from its last one. */
  #refreshStamps(): boolean {
    const before = this.#stamps;
    this.#stamps = new Map(before.keys().map((file) => [file, stampOf(file)]));
    return before.entries().some(([file, stamp]) => this.#stamps.get(file) !== stamp);
  }
}

/**
 * If the sources do not compile, `broken` is true and `files` holds only the files that have
 * errors.
 */
async function findImports(entryPoints: string[]): Promise<{ files: string[]; broken: boolean }> {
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

/** A string that changes whenever the file is written, replaced or removed. */
function stampOf(file: string): string {
  try {
    const { ino, size, mtimeMs } = statSync(file);
    return `${ino} ${size} ${mtimeMs}`;
  } catch {
    return 'missing';
  }
}

// How the demo runs a command, checks a claim, and shows both.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { styleText } from 'node:util';
import type { Kube } from '../../api/kube.ts';
import { bounded } from '../../api/values/text.ts';
import { shellWord } from '../../core/shell.ts';
import type { Stack } from '../../local/stack.ts';
import { until } from '../../local/until.ts';
import { CONFLICTING_VARIABLES } from '../../local/workspace.ts';
import { RECONCILED } from '../../runtime/reconcile/batch.ts';
import { liveLine } from '../output/live-line.ts';

/** A cluster of the user's own may have to pull an image first. */
const PATIENCE_MS = 180_000;

export class Stage {
  readonly stack: Stack;
  readonly namespace: string;
  readonly #signal: AbortSignal;

  constructor(stack: Stack, namespace: string, signal: AbortSignal) {
    this.stack = stack;
    this.namespace = namespace;
    this.#signal = signal;
  }

  /** As an administrator. */
  kube(cluster: string): Kube {
    const member = this.stack.members.find(({ name }) => name === cluster);
    if (!member) throw new Error(`The demo has no cluster "${cluster}".`);
    return member.cluster.client();
  }

  step(title: string): void {
    console.log(`\n${styleText('bold', title)}`);
  }

  /** Into the directory in which commands run. */
  save(file: string, object: object): void {
    writeFileSync(join(dirname(this.stack.bin), file), JSON.stringify(object));
  }

  kubectl(cluster: string, words: string): Promise<string> {
    return this.run(`kubectl --context ${cluster} -n ${this.namespace} ${words}`);
  }

  /** Shows a command and its output, and resolves to that. Rejects unless it exits with `expected`. */
  async run(words: string, expected = 0): Promise<string> {
    const [program = '', ...args] = words.split(' ');
    const { bin, env: own } = this.stack;
    const unset = Object.fromEntries(CONFLICTING_VARIABLES.map((name) => [name, undefined]));
    // The command writes to a pipe, and cannot know that its output ends up on a terminal.
    const colour = styleText('red', '.') === '.' ? {} : { FORCE_COLOR: '1' };
    const options = { cwd: dirname(bin), env: { ...process.env, ...own, ...unset, ...colour }, signal: this.#signal };
    say(styleText('bold', `$ ${[program, ...args].map(shellWord).join(' ')}`));
    const stdout = await new Promise<string>((resolve, reject) => {
      execFile(join(bin, program), args, options, (error, stdout) => {
        if ((error ? error.code : 0) === expected) resolve(stdout.trimEnd());
        else reject(error ?? new Error(`"${words}" should have exited with ${expected}.`));
      });
    });
    // Our own commands have made their text safe, and their colours must stay.
    say(program === 'outrigger' ? stdout : bounded(stdout, 4000));
    return stdout;
  }

  /** Waits until it holds. */
  async check(claim: string, holds: () => unknown): Promise<void> {
    await until(`this to hold: ${claim}`, holds, { timeoutMs: PATIENCE_MS, signal: this.#signal });
    say(`${styleText('green', '✓')} ${claim}`);
  }
}

/** Shows the functions' failures as they happen. Routine reconciles would bury the commands. */
export function narrator(): (line: string, functionName: string) => void {
  return (line, functionName) => {
    const shown = isRoutine(line) ? undefined : liveLine(line, functionName);
    if (shown) say(shown);
  };
}

function isRoutine(line: string): boolean {
  try {
    const { level, message, outcome, attempts } = JSON.parse(line);
    return message === RECONCILED ? !attempts && outcome !== 'unrecorded' : level !== 'ERROR';
  } catch {
    return false;
  }
}

function say(text: string): void {
  console.log(text.replace(/^(?=.)/gm, '  '));
}

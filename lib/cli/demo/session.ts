// How the demo runs a command, checks its effect, and shows both.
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

/** This is long because the user's own cluster may have to pull an image first. */
const CHECK_TIMEOUT_MS = 180_000;

export class DemoSession {
  readonly stack: Stack;
  readonly namespace: string;
  readonly #signal: AbortSignal;

  constructor(stack: Stack, namespace: string, signal: AbortSignal) {
    this.stack = stack;
    this.namespace = namespace;
    this.#signal = signal;
  }

  /** A client with an administrator's rights. */
  kube(cluster: string): Kube {
    const member = this.stack.members.find(({ name }) => name === cluster);
    if (!member) throw new Error(`The demo has no cluster "${cluster}".`);
    return member.cluster.client();
  }

  step(title: string): void {
    console.log(`\n${styleText('bold', title)}`);
  }

  /** Writes an object as JSON to the directory in which commands run. */
  save(file: string, object: object): void {
    writeFileSync(join(dirname(this.stack.bin), file), JSON.stringify(object));
  }

  kubectl(cluster: string, words: string): Promise<string> {
    return this.run(`kubectl --context ${cluster} -n ${this.namespace} ${words}`);
  }

  /** Shows a command and its output, and returns the output. Rejects on any other exit code. */
  async run(words: string, expected = 0): Promise<string> {
    const [program = '', ...args] = words.split(' ');
    const { bin, env: stackEnv } = this.stack;
    const unset = Object.fromEntries(CONFLICTING_VARIABLES.map((name) => [name, undefined]));
    // The command writes to a pipe, so it would turn colour off. If our own output has colour, we
    // tell it to keep it.
    const colour = styleText('red', '.') === '.' ? {} : { FORCE_COLOR: '1' };
    const options = {
      cwd: dirname(bin),
      env: { ...process.env, ...stackEnv, ...unset, ...colour },
      signal: this.#signal,
    };
    printIndented(styleText('bold', `$ ${[program, ...args].map(shellWord).join(' ')}`));
    const stdout = await new Promise<string>((resolve, reject) => {
      execFile(join(bin, program), args, options, (error, stdout) => {
        if ((error ? error.code : 0) === expected) resolve(stdout.trimEnd());
        else reject(error ?? new Error(`"${words}" should have exited with ${expected}.`));
      });
    });
    // Our own commands already make their output safe for a terminal, and `bounded` would break
    // their colours.
    printIndented(program === 'outrigger' ? stdout : bounded(stdout, 4000));
    return stdout;
  }

  /** Waits until `holds` returns a truthy value, and then prints the claim with a tick. */
  async check(claim: string, holds: () => unknown): Promise<void> {
    await until(`this to hold: ${claim}`, holds, { timeoutMs: CHECK_TIMEOUT_MS, signal: this.#signal });
    printIndented(`${styleText('green', '✓')} ${claim}`);
  }
}

/**
 * Prints the functions' failures and retries as they happen. Routine reconciles are left out,
 * because they would bury the commands.
 */
export function failurePrinter(): (line: string, functionName: string) => void {
  return (line, functionName) => {
    const shown = isRoutine(line) ? undefined : liveLine(line, functionName);
    if (shown) printIndented(shown);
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

function printIndented(text: string): void {
  console.log(text.replace(/^(?=.)/gm, '  '));
}

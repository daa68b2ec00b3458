// Ends a command together with every process that it started.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

interface Process {
  pid: number;
  parent: number;
  session: number;
}

/**
 * Sends SIGTERM to the process `leader` and all its descendants, and SIGKILL from the time `killAt`
 * on. Resolves when none is left. `leader` must be the leader of a session.
 */
export async function endProcessTree(leader: number, killAt: () => number): Promise<void> {
  const sessions = new Set([leader]);
  for (let first = true; ; first = false) {
    // Without /proc, as on macOS, the process group is all that can be found.
    const tree = existsSync('/proc/self/stat')
      ? findProcessTree(sessions)
      : [-leader].filter((group) => sendSignal(group, 0));
    if (tree.length === 0) return;
    // SIGTERM is sent only once. Signal 0 does nothing.
    const gentleSignal = first ? 'SIGTERM' : 0;
    const signal = Date.now() >= killAt() ? 'SIGKILL' : gentleSignal;
    for (const pid of tree) sendSignal(pid, signal);
    await sleep(50);
  }
}

/**
 * The processes in `sessions`, and their descendants. Any session that one of them has started is
 * added to `sessions`, so that its members are still found after their parent has exited. A process
 * group would not be enough, because programs such as `timeout` start a group of their own.
 */
function findProcessTree(sessions: Set<number>): number[] {
  const all = readdirSync('/proc').flatMap((entry) => (/^\d+$/.test(entry) ? readProcess(Number(entry)) : []));
  const tree = new Set<number>();
  for (let known = -1; known < tree.size; ) {
    known = tree.size;
    for (const { pid, parent, session } of all) {
      if (!sessions.has(session) && !tree.has(parent)) continue;
      tree.add(pid);
      sessions.add(session);
    }
  }
  return [...tree];
}

/** The process, or nothing if it has exited or is a zombie. */
function readProcess(pid: number): Process[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    // The fields follow the program's name, which is in parentheses and may itself hold spaces and
    // parentheses.
    const [state, parent, , session] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return state === 'Z' ? [] : [{ pid, parent: Number(parent), session: Number(session) }];
  } catch {
    return [];
  }
}

/**
 * Sends a signal, and returns whether the process exists. One that we may not signal, such as one
 * under sudo, counts as existing, and so is waited for.
 */
function sendSignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

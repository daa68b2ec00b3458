// Ends a command together with all that it started.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

interface Process {
  pid: number;
  parent: number;
  session: number;
}

/** Sends SIGTERM, and SIGKILL from `killAt` on. Resolves when none is left. `leader` must lead a session. */
export async function endFamily(leader: number, killAt: () => number): Promise<void> {
  const sessions = new Set([leader]);
  for (let first = true; ; first = false) {
    // Without /proc, as on macOS, the process group is all that can be found.
    const family = existsSync('/proc/self/stat') ? familyOf(sessions) : [-leader].filter((group) => send(group, 0));
    if (family.length === 0) return;
    const signal = Date.now() >= killAt() ? 'SIGKILL' : first ? 'SIGTERM' : 0;
    for (const pid of family) send(pid, signal);
    await sleep(50);
  }
}

/** Those in `sessions`, which grows by each session that one of them has started. A group would miss `timeout`'s. */
function familyOf(sessions: Set<number>): number[] {
  const all = readdirSync('/proc').flatMap((entry) => (/^\d+$/.test(entry) ? read(Number(entry)) : []));
  const family = new Set<number>();
  for (let known = -1; known < family.size; ) {
    known = family.size;
    for (const { pid, parent, session } of all) {
      if (!sessions.has(session) && !family.has(parent)) continue;
      family.add(pid);
      sessions.add(session);
    }
  }
  return [...family];
}

function read(pid: number): Process[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    // The program's name comes first, in brackets, and may hold anything.
    const [state, parent, , session] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return state === 'Z' ? [] : [{ pid, parent: Number(parent), session: Number(session) }];
  } catch {
    return [];
  }
}

/** Whether it exists. One that may not be signalled, as under sudo, is waited for. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

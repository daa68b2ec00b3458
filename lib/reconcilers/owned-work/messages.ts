// How an owner passes on what its Work says.
import { bounded } from '../../api/index.ts';

const SHORTEST_LINE = 120;

/** The fields of a Work that its advice asks a user to set. */
const ADVISED_FIELD =
  /(?:^|\s)(?:spec\.(?=ignore|deletionPolicy|allowEmpty|health|timeout|propagationPolicy|applyStrategy)|(?=applyStrategy\.))(\w+)/g;

export function fieldsNamedIn(message: string): string[] {
  return [...message.matchAll(ADVISED_FIELD)].map(([, field = '']) => field);
}

/**
 * Fits a Work's message into a limit. It has a line for each object, which begins with the object and ends with the
 * cause, such as a pod's reason. So each line gets a share of the room, and one that is too long loses its middle.
 */
export function shortened(message: string, limit: number): string {
  if (message.length <= limit) return bounded(message, limit);
  const lines = message.split('\n').slice(0, Math.max(Math.floor(limit / SHORTEST_LINE), 1));
  const cuts = new Map<string, string>();
  let room = limit - (lines.length - 1);
  // The shortest go first, and leave to the others what they do not need.
  for (const [index, line] of lines.toSorted((a, b) => a.length - b.length).entries()) {
    const share = Math.floor(room / (lines.length - index));
    const head = Math.floor(share / 2);
    const cut = line.length <= share ? line : `${line.slice(0, head)}…${line.slice(head + 1 - share)}`;
    if (!cuts.has(line)) cuts.set(line, cut);
    room -= cut.length;
  }
  return bounded(lines.map((line) => cuts.get(line)).join('\n'), limit);
}

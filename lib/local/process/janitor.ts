// A separate process that cleans up after its parent. Each line on its standard input lists the
// processes and paths that the parent would leave behind if it died now. The input closes when the
// parent ends, even by SIGKILL, and then everything on the last list is killed or removed.

import { rmSync } from 'node:fs';
import { createInterface } from 'node:readline';

export interface Leftovers {
  pids: number[];
  paths: string[];
}

let leftovers: Leftovers = { pids: [], paths: [] };
for await (const line of createInterface({ input: process.stdin })) leftovers = JSON.parse(line);

for (const pid of leftovers.pids) {
  try {
    process.kill(pid, 'SIGKILL');
  } catch {
    // The process has already ended.
  }
}
for (const path of leftovers.paths) rmSync(path, { recursive: true, force: true, maxRetries: 5 });

// A process of its own that outlives its parent by a moment. Each line on its input is all that the parent would leave
// behind if it died now. When the input closes, as it does even on SIGKILL, the last such list is cleared away.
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
    // It has ended by itself.
  }
}
for (const path of leftovers.paths) rmSync(path, { recursive: true, force: true, maxRetries: 5 });

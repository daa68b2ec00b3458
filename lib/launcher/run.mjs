// `node lib/launcher/run.mjs NAME [ARGS]` runs a package's command (vitest, tsc) or a script file on Node 24.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { launch, root } from './launch.mjs';

const [name, ...args] = process.argv.slice(2);
if (!name) {
  console.error('Usage: node lib/launcher/run.mjs COMMAND|FILE [ARGS]');
  process.exit(2);
}

await launch(() => {
  const command = join(root, 'node_modules/.bin', name);
  return existsSync(command) ? command : name;
}, args);

import { readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { dirname, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ownModule } from '../deploy/own-module.ts';

const OURS = ['lib', 'functions'].map((folder) => dirname(ownModule(`${folder}/index`)) + sep);

/** Of the bundle that threw last. A map is read only after a throw, so it costs a cold start nothing. */
let latest: { file: string; map: SourceMap } | undefined;

/** The innermost place in the user's own source, like `reconcilers/site.ts:15`, from a stack trace of a bundle. */
export function thrownAt(stack: string): string | undefined {
  for (const [, url = '', line, column] of stack.matchAll(/^ +at .*?(file:\/\/\S+\.mjs):(\d+):(\d+)\)?$/gm)) {
    try {
      const file = fileURLToPath(url);
      if (latest?.file !== file) latest = { file, map: new SourceMap(JSON.parse(readFileSync(`${file}.map`, 'utf8'))) };
      const origin = latest.map.findOrigin(Number(line), Number(column));
      if (!('fileName' in origin)) continue;
      const source = resolve(dirname(file), decodeURIComponent(origin.fileName));
      if (source.includes(`${sep}node_modules${sep}`) || OURS.some((folder) => source.startsWith(folder))) continue;
      return `${relative(process.cwd(), source)}:${origin.lineNumber}`;
    } catch {
      // Built-in reconcilers have no map.
    }
  }
  return undefined;
}

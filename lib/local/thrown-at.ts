import { readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { dirname, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ownModule } from '../deploy/own-module.ts';

const OUTRIGGER_FOLDERS = ['lib', 'functions'].map((folder) => dirname(ownModule(`${folder}/index`)) + sep);

/**
 * The source map of the bundle that threw last. Maps are read here, after a throw, and not by the
 * function itself, so they add nothing to a cold start.
 */
let latest: { file: string; map: SourceMap } | undefined;

/**
 * Maps a bundle's stack trace to the innermost line of the user's own source, such as
 * `reconcilers/site.ts:15`.
 */
export function thrownAt(stack: string): string | undefined {
  for (const [, url = '', line, column] of stack.matchAll(/^ +at .*?(file:\/\/\S+\.mjs):(\d+):(\d+)\)?$/gm)) {
    try {
      const file = fileURLToPath(url);
      if (latest?.file !== file) latest = { file, map: new SourceMap(JSON.parse(readFileSync(`${file}.map`, 'utf8'))) };
      const origin = latest.map.findOrigin(Number(line), Number(column));
      if (!('fileName' in origin)) continue;
      const source = resolve(dirname(file), decodeURIComponent(origin.fileName));
      if (source.includes(`${sep}node_modules${sep}`) || OUTRIGGER_FOLDERS.some((folder) => source.startsWith(folder)))
        continue;
      return `${relative(process.cwd(), source)}:${origin.lineNumber}`;
    } catch {
      // The bundles of built-in reconcilers have no source map.
    }
  }
  return undefined;
}

// Importing this makes the stack traces of a bundle name source files and lines. Node's
// `--enable-source-maps` would parse the map at every cold start. Here a map is read only when the
// first stack trace that needs it is.
import { readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';

const BUNDLE_POSITION = /(file:\/\/\S+\.mjs):(\d+):(\d+)/g;

const maps = new Map<string, SourceMap | undefined>();

function readMap(url: string): SourceMap | undefined {
  try {
    return new SourceMap(JSON.parse(readFileSync(new URL(`${url}.map`), 'utf8')));
  } catch {
    // Lambda's own runtime is in the trace too, and has no map.
    return undefined;
  }
}

function withSourceLines(stack: string): string {
  return stack.replace(BUNDLE_POSITION, (position, url: string, line: string, column: string) => {
    if (!maps.has(url)) maps.set(url, readMap(url));
    const origin = maps.get(url)?.findOrigin(Number(line), Number(column));
    return origin && 'fileName' in origin ? `${origin.fileName}:${origin.lineNumber}:${origin.columnNumber}` : position;
  });
}

const format = Error.prepareStackTrace;
Error.prepareStackTrace = (error, frames): unknown => withSourceLines(String(format(error, frames)));

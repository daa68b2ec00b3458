// Turns the bytes of a file that a user wrote into text. This is a folder of its own because it needs a
// package, which lib/api and lib/core may not load. The package adds 18 kB to a bundle, so the code that a
// function loads on a cold start does not import it.

// The "lite" entry point leaves out the tables of the East Asian encodings, which are ten times its size.
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

/**
 * Decodes by the WHATWG Encoding standard: as UTF-8, unless a byte order mark says UTF-16, which is what
 * Windows PowerShell's `>` writes. The mark is dropped, and bytes that are not valid become U+FFFD.
 */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}

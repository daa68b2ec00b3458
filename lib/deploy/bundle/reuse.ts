// Lets the test suite bundle each of Outrigger's own functions once, and not once for every stack
// and synthesis. Bundling the AWS SDK again and again is otherwise a tenth of its CPU time.
import { existsSync } from 'node:fs';
import { cp, mkdtemp, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { digest } from '../../api/key.ts';

/**
 * The variable that names the folder of reusable bundles. Nothing in that folder is ever
 * invalidated, so it must not outlive a change to the source. The suite makes one for each run.
 */
export const REUSED_BUNDLES = 'OUTRIGGER_TEST_BUNDLES';

/** Fills `outdir` by calling `build`, or with a copy of what an earlier call built for this `recipe`. */
export async function buildOrReuse(recipe: unknown, outdir: string, build: () => Promise<void>): Promise<void> {
  const store = process.env[REUSED_BUNDLES];
  if (!store) return build();
  const kept = join(store, digest(JSON.stringify(recipe)));
  if (existsSync(kept)) return cp(kept, outdir, { recursive: true });
  await build();
  // The rename keeps another process from copying half a bundle. Of two that race, the first wins.
  const partial = await mkdtemp(`${kept}-`);
  await cp(outdir, partial, { recursive: true });
  await rename(partial, kept).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOTEMPTY') throw error;
  });
}

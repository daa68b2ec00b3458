import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { REUSED_BUNDLES } from '../../../lib/deploy/bundle/reuse.ts';
import { findProgram } from '../../../lib/launcher/programs.mjs';
import { controlPlanePrograms } from '../../../lib/local/cluster/control-plane.ts';

/** Runs once, before any test's time limit starts: installs missing programs, and makes the folder of bundles. */
export default async function setUp() {
  await controlPlanePrograms();
  await findProgram('kubectl');
  const bundles = mkdtempSync(join(tmpdir(), 'outrigger-bundles-'));
  process.env[REUSED_BUNDLES] = bundles;
  return () => rmSync(bundles, { recursive: true, force: true });
}

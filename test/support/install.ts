import { findProgram } from '../../lib/launcher/programs.mjs';
import { controlPlanePrograms } from '../../lib/local/cluster/control-plane.ts';

/** Installs what is missing once, with progress, before any test's clock starts. */
export default async function setup() {
  await controlPlanePrograms();
  await findProgram('kubectl');
}

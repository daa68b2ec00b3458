// What `dev` runs: the reconcilers of a project's config and of the command line.
import { basename, dirname } from 'node:path';
import { BUILT_IN_RECONCILERS } from '../deploy/bundle/bundle.ts';
import { loadConfig, loadDeployment } from '../deploy/config/file.ts';
import type { ReconcilerSet } from './reconciler-set.ts';

export interface ProjectChoice {
  /** Undefined if there is none. Then all the built-in reconcilers run. */
  config: string | undefined;
  stage: string | undefined;
  reconcilers: string[];
  /** These win over the stage's. */
  settings: NonNullable<ReconcilerSet['settings']>;
  env: Record<string, string>;
}

/**
 * A stage's settings and variables are taken only if it is named. They may point at production's outside services,
 * which objects made up on a laptop must not reach by default.
 */
export async function loadReconcilerSet({
  config,
  stage,
  reconcilers,
  settings,
  env,
}: ProjectChoice): Promise<ReconcilerSet> {
  const given = Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
  const [deployment] = !config
    ? []
    : stage
      ? [await loadDeployment({ file: config, stage })]
      : await loadConfig(config);
  if (!deployment) return { reconcilers, settings: given, environmentOf: () => env };

  const files = deployment.modules.map(({ file }) => file);
  const program = {
    builtIns: files.filter(isBuiltIn).map((file) => basename(dirname(file))),
    reconcilers: [...files.filter((file) => !isBuiltIn(file)), ...reconcilers],
  };
  // Rules of health name no outside service, so they count without a stage too.
  const { health } = deployment.settings;
  if (!stage) return { ...program, settings: { health, ...given }, environmentOf: () => env };

  const { maxAttempts, redriveEvery, sweepEvery, impersonation, clusters } = deployment.settings;
  return {
    ...program,
    settings: { maxAttempts, redriveEvery, sweepEvery, impersonation, health, ...given },
    placement: Object.fromEntries(clusters.map(({ name, labels, variables }) => [name, { labels, variables }])),
    environmentOf: (reconciler) => ({ ...deployment.overrides[reconciler]?.environment, ...env }),
  };
}

function isBuiltIn(file: string): boolean {
  return BUILT_IN_RECONCILERS.includes(file);
}

// Loads `outrigger.config.ts` and turns it into deployments, without loading CDK. `schema.ts`
// checks each field, and `checks.ts` what depends on several. Every mistake is reported with the
// path of its field.
import { statSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import type * as z from 'zod';
import { ConfigError } from '../../api/errors.ts';
import type { HealthRule } from '../../api/health-rule.ts';
import { describeIssues, firstOf, oneLine } from '../../api/values/text.ts';
import { BUILT_IN_RECONCILERS, importFile, loadReconcilers } from '../bundle/bundle.ts';
import { type Deployment, deploymentOf } from '../deployment.ts';
import { healthRulesOf, type Mistake, mistakesIn, mistakesInHealth, mistakesInReconcilers } from './checks.ts';
import { configSchema, healthConfigSchema } from './schema.ts';

export const CONFIG_FILE = 'outrigger.config.ts';

/** Reads and checks a config, and loads its reconcilers. Returns a deployment for each stage. */
export async function loadConfig(path: string = CONFIG_FILE): Promise<Deployment[]> {
  return deploymentsOf(await importConfig(path), path);
}

/**
 * The health rules of the named stage, or of the only stage. With several stages and none named, it
 * returns the rules that all share. The rest of the config is not checked.
 */
export async function healthRulesIn(input: unknown, path: string, stage: string | undefined): Promise<HealthRule[]> {
  const config = parse(healthConfigSchema, input, path);
  throwIfAny(path, await mistakesInHealth(config));
  const stages = Object.keys(config.stages);
  if (stage !== undefined && !stages.includes(stage)) {
    throw new ConfigError(`${path} has no stage "${oneLine(stage)}". Name one of: ${stages.join(', ')}.`);
  }
  return healthRulesOf(config, stage ?? (stages.length === 1 ? stages[0] : undefined));
}

/** Loads the deployment of the named stage, or of the only stage if none is named. */
export async function loadDeployment({
  file,
  stage,
}: {
  file?: string | undefined;
  stage?: string | undefined;
} = {}): Promise<Deployment> {
  const deployments = await loadConfig(file);
  const [found, another] = deployments.filter((deployment) => stage === undefined || deployment.stage === stage);
  if (found && !another) return found;
  const problem = found ? 'has several stages' : `has no stage "${oneLine(stage ?? '')}"`;
  const stages = deployments.map((deployment) => deployment.stage).join(', ');
  throw new ConfigError(`${file ?? CONFIG_FILE} ${problem}. Name one of: ${stages}.`);
}

/**
 * Checks a config that is already imported, and loads its reconcilers. `path` is the file that it
 * came from, to which the reconcilers' files are relative.
 */
export async function deploymentsOf(input: unknown, path: string = CONFIG_FILE): Promise<Deployment[]> {
  const config = parse(configSchema, input, path);
  throwIfAny(path, [...mistakesIn(config), ...(await mistakesInHealth(config))]);

  const builtIns = new Map(BUILT_IN_RECONCILERS.map((file) => [basename(dirname(file)), file]));
  const chosen = config.builtIns ?? [...builtIns.keys()];
  const userFiles = config.reconcilers.map((file) => resolve(dirname(path), file));
  throwIfAny(path, [
    ...chosen.flatMap((name, index) =>
      builtIns.has(name)
        ? []
        : { path: ['builtIns', index], message: `must be one of: ${[...builtIns.keys()].join(', ')}` },
    ),
    ...userFiles.flatMap((file, index) =>
      isFile(file) ? [] : { path: ['reconcilers', index], message: `there is no file ${file}` },
    ),
  ]);
  const builtInFiles = [...builtIns].filter(([name]) => chosen.includes(name)).map(([, file]) => file);
  const modules = await loadReconcilers([...builtInFiles, ...userFiles]);
  throwIfAny(
    path,
    mistakesInReconcilers(
      config,
      modules.map(({ reconciler }) => reconciler.name),
    ),
  );
  return Object.keys(config.stages).map((stage) => deploymentOf(config, stage, modules));
}

/** What a config file exports, unchecked. */
export async function importConfig(path: string): Promise<object> {
  if (!isFile(path)) {
    throw new ConfigError(`There is no file ${path}. Name your config, or make a project with \`outrigger init\`.`);
  }
  const { default: input } = await importFile(path);
  if (typeof input !== 'object' || input === null) {
    throw new ConfigError(`${path} exports no config. End it with: export default defineConfig({ … })`);
  }
  return input;
}

function parse<Schema extends z.ZodType>(schema: Schema, input: unknown, path: string): z.output<Schema> {
  const parsed = schema.safeParse(input, { reportInput: true });
  throwIfAny(path, parsed.error?.issues.flatMap(mistakesOf) ?? []);
  return parsed.data as z.output<Schema>;
}

function throwIfAny(path: string, mistakes: readonly Mistake[]): void {
  if (mistakes.length === 0) return;
  const lines = mistakes.map((mistake) => `  ${oneLine(describeIssues([mistake]))}`);
  throw new ConfigError(`${path} is wrong at\n${firstOf(lines, 10)}`);
}

/**
 * Rewrites zod's issues so that each points at the field to fix. zod reports an unknown field on
 * its parent object, and nests the reason why a record's key is invalid.
 */
function mistakesOf(issue: z.core.$ZodIssue): Mistake[] {
  const { path } = issue;
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({
      path: [...path, key],
      message: 'is not a field. Check its spelling and its place.',
    }));
  }
  if (issue.code === 'invalid_key') return issue.issues.map(({ message }) => ({ path, message }));
  return [{ path, message: issue.code === 'invalid_type' && issue.input === undefined ? 'is missing' : issue.message }];
}

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() === true;
}

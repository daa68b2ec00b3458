// Reads the user's health rules for `outrigger health`, from `--rules` files and from the config.
import { existsSync } from 'node:fs';
import * as z from 'zod';
import { ConfigError } from '../../api/errors.ts';
import { type HealthRule, healthRuleSchema } from '../../api/health-rule.ts';
import { describeIssues } from '../../api/values/text.ts';
import { CONFIG_FILE, healthRulesIn, importConfig } from '../../deploy/config/file.ts';
import { mistakesInRules } from '../../health/cel/rules.ts';
import { fieldsOf } from '../../health/rule.ts';
import { readFiles } from '../../input/files.ts';
import { type Located, readDocuments } from '../../kube/yaml/read.ts';
import { warn } from './objects.ts';

export interface RuleSources {
  rules?: string[];
  config?: string;
  stage?: string;
}

const rulesSchema = z.array(z.strictObject(healthRuleSchema.shape));

/** The first rule for a kind wins. The files' rules come before the config's, as a Work's own do. */
export async function readRules(sources: RuleSources): Promise<HealthRule[]> {
  const rules: HealthRule[] = [];
  for (const { name, content } of await readFiles(sources.rules ?? [], { warn })) {
    const before = rules.length;
    for (const document of readDocuments(name, content, warn)) rules.push(...(await parseRules(document)));
    if (rules.length === before) warn(`${name} has no health rules.`);
  }
  return [...rules, ...(await readConfigRules(sources))];
}

async function readConfigRules({ config, stage }: RuleSources): Promise<HealthRule[]> {
  const path = config ?? CONFIG_FILE;
  const isAskedFor = config !== undefined || stage !== undefined;
  if (!isAskedFor && !existsSync(path)) return [];
  const input = await importConfig(path).catch((error: unknown) => {
    // The user did not ask for this config, and may still be writing it. Its errors must not keep
    // the objects from being judged.
    if (isAskedFor || !(error instanceof ConfigError)) throw error;
    warn(`The config's health rules, if it has any, are not used. ${error.message}`);
    return {};
  });
  return healthRulesIn(input, path, stage);
}

async function parseRules({ value, where }: Located): Promise<HealthRule[]> {
  const parsed = rulesSchema.safeParse(ruleListIn(value));
  const mistakes = parsed.error?.issues ?? (await mistakesInRules(parsed.data ?? []));
  if (mistakes.length > 0) throw new ConfigError(`${where}: ${describeIssues(mistakes, 'health')}`);
  return parsed.data ?? [];
}

/**
 * Finds the rules in a document. It may be a list of rules, a single rule, a mapping with `health`,
 * one of our objects with `health` in its spec or template, or a Kubernetes List of those.
 */
function ruleListIn(document: unknown): unknown {
  if (Array.isArray(document)) return document;
  const { apiVersion, spec, items, health } = fieldsOf(document);
  if (apiVersion === undefined) return health ?? [document];
  if (Array.isArray(items)) return items.flatMap(ruleListIn);
  if (!String(apiVersion).startsWith('outrigger.dev/')) return [];
  return fieldsOf(spec).health ?? fieldsOf(fieldsOf(spec).template).health ?? [];
}

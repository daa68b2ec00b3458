import { readFileSync } from 'node:fs';
import { ConfigError, messageOf } from '../api/errors.ts';
import { describeIssues, oneLine } from '../api/values/text.ts';
import { type Settings, settingsSchema } from '../core/settings.ts';

/**
 * Reads the file that `OUTRIGGER_SETTINGS` names. A function's file is written by the deployment,
 * as UTF-8. Commands pass a `decode` that also reads UTF-16, which would add to every function's
 * cold start.
 */
export function loadSettings(
  path: string | undefined = process.env.OUTRIGGER_SETTINGS,
  decode = (bytes: Uint8Array): string => new TextDecoder().decode(bytes),
): Settings {
  if (!path) {
    throw new ConfigError(
      'No deployment is selected. Start one with `outrigger dev` and source the env file that it prints, ' +
        'or set OUTRIGGER_SETTINGS to the path of a settings file.',
    );
  }
  let json: unknown;
  try {
    json = JSON.parse(decode(readFileSync(path)));
  } catch (error) {
    const hint =
      error instanceof SyntaxError
        ? 'Correct its JSON, and save it as UTF-8.'
        : 'If it came from `outrigger dev`, that stack has stopped.';
    throw new ConfigError(`Cannot read the settings file ${path}: ${oneLine(messageOf(error))}. ${hint}`);
  }
  // zod would generate and compile a parser for each object schema, which does not pay for one use.
  const parsed = settingsSchema.safeParse(json, { jitless: true });
  if (!parsed.success)
    throw new ConfigError(`The settings file ${path} is wrong at ${describeIssues(parsed.error.issues)}`);
  return parsed.data;
}

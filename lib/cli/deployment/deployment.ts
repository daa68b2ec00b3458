// Which deployment a command acts on, and the way to its queues and functions.

import { ConfigError } from '../../api/errors.ts';
import type { Settings } from '../../core/settings.ts';
import { shellWord } from '../../core/shell.ts';
import { Sqs } from '../../queue/sqs.ts';
import { UsageError } from '../arguments.ts';
import { readSettingsFile } from '../input/settings-file.ts';

export interface DeploymentOptions {
  stack?: string | undefined;
  profile?: string | undefined;
  region?: string | undefined;
}

/** What every AWS client of a command is made with. */
export type AwsChoice = Pick<DeploymentOptions, 'profile' | 'region'>;

export interface OpenDeployment {
  /** Names it to a person, so that nobody acts on the wrong one unawares. */
  title: string;
  settings: Settings;
  /** Undefined when it was found by a settings file. */
  stack: { name: string; status: string } | undefined;
  aws: AwsChoice;
  sqs: Sqs;
  /** A command to suggest, with the options that choose this deployment. */
  command(...words: string[]): string;
}

/** By `--stack`, else by the file in `OUTRIGGER_SETTINGS`, else by `OUTRIGGER_STACK`. */
export async function openDeployment({ stack, profile, region }: DeploymentOptions): Promise<OpenDeployment> {
  const { OUTRIGGER_SETTINGS: file, OUTRIGGER_STACK } = process.env;
  const stackName = stack ?? (file ? undefined : OUTRIGGER_STACK);
  const aws = { profile, region };
  const flags = Object.entries({ stack, ...aws }).flatMap(([flag, value]) => (value ? [`--${flag}`, value] : []));
  const command = (...words: string[]): string => ['outrigger', ...words, ...flags].map(shellWord).join(' ');

  if (stackName) {
    const { findStack } = await import('./stack.ts');
    const found = await findStack(stackName, aws);
    return {
      title: `${found.settings.name} (${found.place})`,
      settings: found.settings,
      stack: { name: stackName, status: found.status },
      aws,
      sqs: new Sqs(found.settings.queueBaseUrl, aws),
      command,
    };
  }
  if (!file) {
    throw new ConfigError(
      'No deployment is selected. Pass --stack NAME or set OUTRIGGER_STACK, ' +
        'or start one with `outrigger dev` and source the env file that it prints.',
    );
  }
  // Otherwise `pause --profile prod`, in a shell that points at the embedded stack, would report success.
  if (profile ?? region) {
    throw new UsageError(
      `--profile and --region go with --stack. Without it the deployment is the one in OUTRIGGER_SETTINGS, ${file}.`,
    );
  }
  const settings = readSettingsFile(file);
  const title = `${settings.name} (${new URL(settings.queueBaseUrl).host})`;
  return { title, settings, stack: undefined, aws, sqs: new Sqs(settings.queueBaseUrl), command };
}

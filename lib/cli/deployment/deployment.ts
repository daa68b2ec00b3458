// Finds the deployment that a command acts on, and checks the names that a user types against it.
//
// A deployment is known by its settings. They come from its CloudFormation stack (`stack.ts`), or
// from a file when it is the embedded stack. `functions.ts` invokes its Lambda functions. Those two
// are apart from this file so that a command loads only the AWS clients that it uses.
import { ConfigError } from '../../api/errors.ts';
import { isObjectName } from '../../api/object.ts';
import { outlinesNamed, type ReconcilerOutline, spellingOf, takesName } from '../../core/outline.ts';
import type { Settings } from '../../core/settings.ts';
import { shellWord } from '../../core/shell.ts';
import { Sqs } from '../../queue/sqs.ts';
import { UsageError } from '../arguments.ts';
import { readSettingsFile } from '../input/settings-file.ts';
import type { AwsChoice } from './stack.ts';

export interface DeploymentOptions extends AwsChoice {
  stack?: string | undefined;
}

export interface OpenDeployment {
  /** Its name and location. Commands print it, so that nobody acts on the wrong one unawares. */
  title: string;
  settings: Settings;
  /** The CloudFormation stack. Undefined if the settings came from a file. */
  stack: { name: string; status: string } | undefined;
  aws: AwsChoice;
  sqs: Sqs;
  /** Writes out an `outrigger` command to suggest, with the flags that select this deployment. */
  command(...words: string[]): string;
}

/**
 * Opens the stack that `--stack` names, or else the settings file in `OUTRIGGER_SETTINGS`, or else
 * the stack in `OUTRIGGER_STACK`.
 */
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
      title: `${found.settings.name} (${found.location})`,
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
  // Without this check, `pause --profile prod` in a shell that points at the embedded stack would
  // pause that stack and report success.
  if (profile ?? region) {
    throw new UsageError(
      `--profile and --region go with --stack. Without it the deployment is the one in OUTRIGGER_SETTINGS, ${file}.`,
    );
  }
  const settings = readSettingsFile(file);
  const title = `${settings.name} (${new URL(settings.queueBaseUrl).host})`;
  return { title, settings, stack: undefined, aws, sqs: new Sqs(settings.queueBaseUrl), command };
}

/** Parses `KIND/NAME`. KIND is spelled as for `kubectl`, or is a reconciler's name. */
export function objectNamed({ reconcilers }: Settings, text: string): { outline: ReconcilerOutline; name: string } {
  const [kind = '', name = '', ...rest] = text.split('/');
  const found = outlinesNamed(reconcilers, kind);
  const [outline] = found;
  if (rest.length > 0 || !(outline ? takesName(outline, name) : isObjectName(name)))
    throw new UsageError(`"${text}" is not KIND/NAME. Write it like work/shop, and give the namespace with -n.`);
  if (outline && found.length === 1) return { outline, name };
  const choices = (outline ? found : reconcilers).map(spellingOf);
  const several = outline?.controller ? 'has more than one controller' : 'is more than one kind';
  const problem = outline ? `"${kind}" ${several}` : `The deployment reconciles no kind "${kind}"`;
  throw new UsageError(`${problem}. Choose one of: ${choices.join(', ')}.`);
}

/** Throws a `UsageError` that lists the deployment's clusters if it has none of that name. */
export function clusterNamed({ clusters }: Settings, name: string): Settings['clusters'][number] {
  const cluster = clusters.find((each) => each.name === name);
  if (cluster) return cluster;
  const known = clusters.map((each) => each.name).join(', ');
  throw new UsageError(`The deployment has no cluster "${name}". Choose one of: ${known}.`);
}

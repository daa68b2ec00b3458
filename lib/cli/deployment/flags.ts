import { type Command, InvalidArgumentError } from 'commander';
import { DNS_LABEL } from '../../api/object.ts';

/** Adds the flags that `openDeployment` reads. */
export function withDeployment(command: Command): Command {
  return command
    .option('--stack <name>', "the deployment's CloudFormation stack; default: OUTRIGGER_STACK", nonEmpty)
    .option('--profile <name>', 'the AWS profile; default: as the AWS CLI finds it', nonEmpty)
    .option('--region <name>', 'the AWS region; default: as the AWS CLI finds it', nonEmpty);
}

/**
 * Refuses an empty value, which is what an unset shell variable gives. Taken as no flag at all, it
 * would select another deployment or context.
 */
export function nonEmpty(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('It is empty.');
  return text;
}

/** A name to select by. It cannot be empty, so an unset shell variable does not widen a filter. */
export function plainName(text: string): string {
  if (!DNS_LABEL.test(text)) throw new InvalidArgumentError('It must be lower-case letters, digits and dashes.');
  return text;
}

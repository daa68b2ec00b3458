// Reads a deployment's settings from the metadata of its CloudFormation template. That works even
// while every function is down.
import { CloudFormationClient, DescribeStacksCommand, GetTemplateSummaryCommand } from '@aws-sdk/client-cloudformation';
import { ConfigError, messageOf } from '../../api/errors.ts';
import { describeIssues } from '../../api/values/text.ts';
import { type Settings, settingsSchema } from '../../core/settings.ts';
import { OUTPUTS, RELEASE_METADATA, SETTINGS_METADATA } from '../../deploy/names.ts';
import { awsError } from '../../queue/aws-errors.ts';

const TIMEOUT_MS = 20_000;

/** The profile and region with which a command creates each of its AWS clients. */
export interface AwsChoice {
  profile?: string | undefined;
  region?: string | undefined;
}

export interface FoundStack {
  settings: Settings;
  /** Such as `UPDATE_COMPLETE`. */
  status: string;
  /** The release of Outrigger that deployed it. The first release did not record this. */
  release: string | undefined;
  /** Its account and region. */
  location: string;
}

export async function findStack(StackName: string, aws: AwsChoice): Promise<FoundStack> {
  const client = new CloudFormationClient({ ...aws });
  const limit = { abortSignal: AbortSignal.timeout(TIMEOUT_MS) };
  const [{ Stacks: [stack] = [] }, { Metadata }] = await Promise.all([
    client.send(new DescribeStacksCommand({ StackName }), limit),
    client.send(new GetTemplateSummaryCommand({ StackName }), limit),
  ]).catch(async (error: unknown) => {
    if (/does not exist/.test(messageOf(error)) && (error as Error).name === 'ValidationError') {
      throw new ConfigError(
        `This account has no stack "${StackName}" in ${await client.config.region()}. ` +
          'Check --stack, --region and --profile: in the project, `npx cdk list` names your stacks.',
      );
    }
    const { message } = awsError(error, `read the stack "${StackName}"`);
    const embedded = process.env.OUTRIGGER_SETTINGS && process.env.AWS_ENDPOINT_URL;
    const hint = embedded ? ' This shell sends AWS calls to the embedded stack (AWS_ENDPOINT_URL): open another.' : '';
    throw new ConfigError(`${message}${hint}`);
  });

  const { [SETTINGS_METADATA]: stored, [RELEASE_METADATA]: release } = JSON.parse(Metadata ?? '{}');
  if (stored === undefined) {
    throw new ConfigError(
      `The stack "${StackName}" holds no Outrigger deployment. Name the stack that has the queues, and not a cluster's member stack.`,
    );
  }
  const parsed = settingsSchema.safeParse(JSON.parse(String(stored)));
  if (!parsed.success) {
    throw new ConfigError(
      `This command cannot read the settings of "${StackName}": ${describeIssues(parsed.error.issues)}\n` +
        'Use the release of outrigger that deployed it.',
    );
  }
  const [, , , region, account] = stack?.StackId?.split(':') ?? [];
  const settings = parsed.data;
  // The webhook's URL is not known until the stack is deployed, so it is an output and not part of
  // the metadata.
  const url = stack?.Outputs?.find(({ OutputKey }) => OutputKey === OUTPUTS.webhookUrl)?.OutputValue;
  if (settings.webhook) settings.webhook.url ??= url;
  return { settings, release, status: stack?.StackStatus ?? '', location: `account ${account}, ${region}` };
}

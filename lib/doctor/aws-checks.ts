// The hops that lie in AWS: the stack, the queues, the brake and the functions.
import { messageOf } from '../api/errors.ts';
import { counted } from '../api/values/text.ts';
import { VERSION } from '../core/version.ts';
import { adviceOn, isMissingQueue } from '../queue/aws-errors.ts';
import { FleetPause, type Pause } from '../queue/fleet-pause.ts';
import { queuePairsOf } from '../queue/names.ts';
import { broken, type CheckedDeployment, type CheckResult, ok, unknown, type Verdict, warning } from './check.ts';
import type { FunctionDescription } from './function/questions.ts';

/** More than a busy moment leaves waiting. */
const BACKLOG = 1000;

export function checkConfig({
  settings,
  stack,
  aws,
}: Pick<CheckedDeployment, 'settings' | 'stack' | 'aws'>): CheckResult[] {
  const { name, hub, clusters, reconcilers, sweepEvery } = settings;
  const verdicts: Verdict[] = [];
  if (stack && !/^(CREATE|UPDATE|IMPORT)_COMPLETE/.test(stack.status)) {
    const events = aws('cloudformation', 'describe-stack-events', '--stack-name', stack.name);
    verdicts.push(warning(`The stack is ${stack.status}: its latest deploy is not in effect, or not fully.`, events));
  }
  if (!clusters.some((cluster) => cluster.name === hub))
    verdicts.push(broken(`The hub, ${hub}, is not among the clusters.`, 'Correct hub in the config, and deploy.'));
  const deaf = clusters.filter(({ events }) => events === 'none').map((cluster) => cluster.name);
  if (deaf.length > 0 && sweepEvery === 'off') {
    const detail = `With no events and no sweep, nothing notices a change in ${deaf.join(', ')}.`;
    verdicts.push(warning(detail, 'Set events or sweepEvery in the config, and deploy.'));
  }
  if (verdicts.length === 0)
    verdicts.push(ok(`${counted(reconcilers.length, 'reconciler')}, ${counted(clusters.length, 'cluster')}`));
  return verdicts.map((verdict) => ({ hop: 'config', subject: name, ...verdict }));
}

export function checkQueues(patient: CheckedDeployment): Promise<CheckResult[]> {
  const { settings, sqs, command } = patient;
  const check = async (queue: string, isDeadLetters: boolean): Promise<Verdict> => {
    try {
      const { visible, inFlight } = await sqs.state(queue);
      if (isDeadLetters && visible + inFlight > 0)
        return warning(`It holds ${counted(visible + inFlight, 'dead letter')}.`, command('dlq', 'list'));
      if (visible < BACKLOG) return ok('there, with no backlog');
      return warning(
        `About ${visible} messages are waiting.`,
        'If that number does not fall, raise overrides.NAME.concurrency in the config, and deploy.',
      );
    } catch (error) {
      return isMissingQueue(error)
        ? broken('The queue does not exist.', undoDrift(patient))
        : unknown(messageOf(error), adviceOn(error));
    }
  };
  const queues = queuePairsOf(settings).flatMap((lane) =>
    [lane.queue, lane.deadLetters].map(
      async (queue): Promise<CheckResult> => ({
        hop: 'queues',
        subject: queue,
        ...(await check(queue, queue === lane.deadLetters)),
      }),
    ),
  );
  return Promise.all(queues);
}

/** `pauses` is undefined if the brake could not be read. */
export async function checkBrake({
  settings,
  sqs,
  command,
}: CheckedDeployment): Promise<{ findings: CheckResult[]; pauses?: Pause[] }> {
  const finding = (verdict: Verdict, subject = settings.name): CheckResult => ({ hop: 'brake', subject, ...verdict });
  try {
    const pauses = await new FleetPause(sqs, settings.name).read();
    const findings = pauses.map(({ cluster, since }) => {
      const resume = command('resume', ...(cluster ? ['--cluster', cluster] : []));
      return finding(warning(`Changes have been paused since ${since}.`, resume), cluster ?? 'all clusters');
    });
    return { findings: findings.length > 0 ? findings : [finding(ok('off'))], pauses };
  } catch (error) {
    return { findings: [finding(unknown(messageOf(error), adviceOn(error)))] };
  }
}

export async function checkFunction(
  patient: CheckedDeployment,
  part: string,
): Promise<{ finding: CheckResult; version?: string }> {
  const head = { hop: 'functions', subject: part } as const;
  try {
    const description = await patient.functions.ask<'describe'>(part, { outrigger: 'describe' });
    return { finding: { ...head, ...judgeFunction(description, patient) }, version: description.version };
  } catch (error) {
    return { finding: { ...head, ...judgeInvocation(error, part, patient) } };
  }
}

/** Only Lambda's own word makes a function broken: the caller's rights or network say nothing about it. */
export function judgeInvocation(error: unknown, part: string, patient: CheckedDeployment): Verdict {
  const { name } = error as Error;
  if (name === 'FunctionError') return broken(`It fails: ${messageOf(error)}`, whereToLook(part, patient));
  const fromLambda = /ResourceNotFound|TooManyRequests|^(EC2|ENI|KMS|InvalidSubnet|InvalidSecurityGroup)/.test(name);
  return (fromLambda ? broken : unknown)(`It cannot be invoked: ${messageOf(error)}`, adviceOn(error));
}

/** A deploy compares templates, and so does not restore what somebody has changed or deleted by hand. */
export function undoDrift({ stack, aws }: Pick<CheckedDeployment, 'stack' | 'aws'>): string {
  if (!stack)
    return 'The embedded stack makes its queues when it starts. Starting it again also empties its own clusters.';
  const drift = (command: string): string => aws('cloudformation', command, '--stack-name', stack.name);
  return (
    'A deploy does not undo a change that was made by hand. Put back what these list, as they say it is expected:\n' +
    `${drift('detect-stack-drift')}\nand, once that has finished:\n${drift('describe-stack-resource-drifts')}`
  );
}

export function whereToLook(part: string, { functions, stack, aws }: CheckedDeployment): string {
  return stack
    ? `Read its log: ${aws('logs', 'tail', `/aws/lambda/${functions.nameOf(part)}`)}`
    : `Read ${part}.log among the stack's logs.`;
}

export function judgeFunction(found: FunctionDescription, { settings }: Pick<CheckedDeployment, 'settings'>): Verdict {
  if (found.brakeError) {
    return broken(
      `It reconciles nothing, since it cannot read the brake: ${found.brakeError}`,
      'Check that the timer queue exists, and that its role has sqs:ListQueueTags on it. In a VPC, it also needs a route to SQS.',
    );
  }
  const differing = (['clusters', 'reconcilers'] as const).flatMap((field) => [
    ...new Set(found[field]).symmetricDifference(new Set(settings[field].map(({ name }) => name))),
  ]);
  if (differing.length > 0) {
    const detail = `It and the deployment's settings disagree about: ${differing.join(', ')}.`;
    return broken(detail, 'Let a deploy that is under way finish, or deploy again.');
  }
  if (found.version === VERSION) return ok(`answering, at ${VERSION}`);
  return warning(`It is at ${found.version}, and this command at ${VERSION}.`, `Use outrigger ${found.version}.`);
}

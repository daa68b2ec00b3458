// Holds the calls that are made to the embedded SQS against the rights that a deployment gives.
import { forwarderRights, functionRights, operatorRights, webhookRights } from '../../../infra/rights.ts';
import { functionsOf } from '../../../lib/deploy/topology.ts';

/** IAM has no actions of its own for the batch calls. */
const iamName = (action) => `sqs:${action.replace(/Batch$/, '')}`;

/** The rights that a call to SQS takes, as `[action, the queue's name]`. */
export function rightsFor(action, { QueueUrl, SourceArn, DestinationArn }) {
  const [queue, destination] = [QueueUrl ?? SourceArn, DestinationArn].map((text) => text?.split(/[/:]/).pop());
  if (action !== 'StartMessageMoveTask') return [[iamName(action), queue]];
  // SQS then moves the dead letters with the caller's rights.
  const onSource = [action, 'ReceiveMessage', 'DeleteMessage', 'GetQueueAttributes'];
  return [...onSource.map((each) => [iamName(each), queue]), ['sqs:SendMessage', destination]];
}

/** IAM's matching, for statements without conditions. */
export function allows(statements, action, resource) {
  const matches = (patterns, text) =>
    [patterns].flat().some((pattern) => {
      const source = pattern.split(/([*?])/).map((part) => ({ '*': '.*', '?': '.' })[part] ?? RegExp.escape(part));
      return new RegExp(`^${source.join('')}$`).test(text);
    });
  const effects = statements
    .filter(({ Action, Resource }) => matches(Action, action) && matches(Resource, resource))
    .map(({ Effect }) => Effect);
  return effects.includes('Allow') && !effects.includes('Deny');
}

/** What the constructs put in a part's role. `admin` runs the commands, and so has the operator's policy. */
export function plannedStatements(deployment, part) {
  const spec = deployment.functions.find(({ name }) => name === part);
  const rightsOf = { admin: operatorRights, forwarder: forwarderRights, webhook: webhookRights };
  return (rightsOf[part]?.(deployment) ?? functionRights(deployment, spec)).map(({ actions, resources }) => ({
    Effect: 'Allow',
    Action: actions,
    Resource: resources,
  }));
}

/**
 * Records the calls of a stack's functions, forwarders and commands from now on. The function that it returns lists
 * those that IAM would have refused.
 */
export function recordCalls(stack) {
  const calls = new Map();
  // A reload adds and removes reconcilers.
  const outlines = new Map();
  const noteReconcilers = () => {
    for (const outline of stack.settings.reconcilers) outlines.set(outline.name, outline);
  };
  stack.sqsServer.onCallOf = (part, action, input) => {
    noteReconcilers();
    for (const [right, queue] of rightsFor(action, input))
      calls.set(`${part}: ${right} on ${queue}`, { part, right, arn: `arn:aws:sqs:local:0:${queue}` });
  };
  return () => {
    noteReconcilers();
    const settings = { ...stack.settings, reconcilers: [...outlines.values()] };
    const place = { name: settings.name, account: '0', region: 'local' };
    const deployment = { ...place, settings, functions: functionsOf(settings), overrides: {} };
    return [...calls].flatMap(([call, { part, right, arn }]) =>
      allows(plannedStatements(deployment, part), right, arn) ? [] : call,
    );
  };
}

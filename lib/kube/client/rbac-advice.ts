// RBAC's refusal of an impersonated account, turned into the commands that grant what is missing.

import { ApiError } from '../../api/errors.ts';
import type { Account } from '../../api/kube.ts';
import { shellWord } from '../../core/shell.ts';
import { DENIAL, userNameOf } from './refusals.ts';

/** A request that was refused, and what can be found out about it. */
export interface Refused {
  account: Account;
  cluster: string;
  /** Of the object. */
  namespace: string | undefined;
  /** Of the object, unless it was created by POST, for which RBAC sees no name. */
  name: string | undefined;
  /** The role that a binding refers to. */
  readRoleRef(): Promise<{ kind?: string; name?: string } | undefined>;
  /** True only on proof. */
  isNamespaceMissing(name: string): Promise<boolean>;
  /** Whether the caller has itself asked for that Namespace, as one does that means to create it. */
  managesNamespace(name: string): boolean;
}

interface Grant {
  /** The one that was missing. */
  verb: string;
  verbs: string[];
  /** As kubectl takes it, such as `deployments.apps/scale`. */
  resource: string;
  resourceName?: string | undefined;
  /** Without one, the grant holds in the whole cluster. */
  namespace?: string | undefined;
}

/** All that managing an object takes, so that one grant is not followed by three more refusals. */
const MANAGING = ['get', 'create', 'patch', 'delete'];
const RBAC_GROUP = 'rbac.authorization.k8s.io';
const ESCALATION = /is attempting to grant RBAC permissions not currently held|privileges to use the aggregationRule/;

export async function withRbacAdvice(error: ApiError, refused: Refused): Promise<ApiError> {
  if (error.status !== 403 || error.reason === 'AdmissionDenied') return error;
  const isEscalation = error.details?.group === RBAC_GROUP && ESCALATION.test(error.message);
  const lines = await (isEscalation ? adviseOnEscalation : adviseOnDenial)(error, refused);
  return lines ? new ApiError(lines.join('\n'), error) : error;
}

async function adviseOnDenial({ message }: ApiError, refused: Refused): Promise<string[] | undefined> {
  const { account, cluster } = refused;
  const [, user, verb = '', plural = '', group, place] = DENIAL.exec(message) ?? [];
  if (user !== userNameOf(account)) return undefined;

  const [base, subresource] = plural.split('/');
  const resource = [[base, group].filter(Boolean).join('.'), subresource].filter(Boolean).join('/');
  // RBAC takes a Namespace to be inside itself, where no Role can be until it exists. The ClusterRole that it needs is
  // held to that one name, or the account could delete every namespace.
  const isNamespace = base === 'namespaces' && !group;
  const [namespace, resourceName] = isNamespace ? [undefined, place] : [place, undefined];
  const grant = { verb, verbs: [...new Set([...MANAGING, verb])], resource, resourceName, namespace };
  const where = namespace ? `in "${namespace}"` : resourceName ? `named "${resourceName}"` : 'cluster-wide';
  const isMissing = namespace !== undefined && (await refused.isNamespaceMissing(namespace));
  // A Namespace that is made by hand would stand in the way of the one that the caller is about to make.
  const isComing = isMissing && refused.managesNamespace(namespace);
  const byHand = isMissing && !isComing;
  const binding = namespace ? `${byHand ? 'namespace and ' : ''}RoleBinding` : 'ClusterRoleBinding';
  return [
    `service account "${account.name}" may not ${verb} ${resource} ${where} on ${cluster}.`,
    `Choose another serviceAccountName, or add the missing ${binding} on ${cluster}${isComing ? ', once the namespace has been created' : ''}:`,
    ...(byHand ? [`${kubectlCreate(cluster, ['namespace', namespace])};`] : []),
    ...commandsFor(grant, refused),
  ];
}

/** An account may hand out only the rights that it holds, unless it may `escalate` the role or `bind` it. */
async function adviseOnEscalation({ message, details }: ApiError, refused: Refused): Promise<string[] | undefined> {
  const { account, cluster, namespace } = refused;
  const isBinding = details?.kind?.endsWith('bindings');
  const role = isBinding ? await refused.readRoleRef() : undefined;
  if (isBinding && !(role?.kind && role.name)) return undefined;

  const verb = isBinding ? 'bind' : 'escalate';
  const resource = `${role?.kind ? `${role.kind.toLowerCase()}s` : details?.kind}.${RBAC_GROUP}`;
  const resourceName = role ? role.name : refused.name;
  const lacking = message.split('\n').slice(1);
  // The commands come before the list of rights, which can be longer than status has room for.
  return [
    `service account "${account.name}" may not grant rights that it does not hold on ${cluster}.`,
    `Choose another serviceAccountName, or let it ${verb} the role, which trusts it with ` +
      `${isBinding ? "that role's rights" : `any right ${namespace ? `in "${namespace}"` : 'in the cluster'}`}:`,
    ...commandsFor({ verb, verbs: [verb], resource, resourceName, namespace }, refused),
    ...(lacking.length > 0
      ? [`It lacks: ${lacking.slice(0, 3).join(' ')}${lacking.length > 3 ? ' and more' : ''}`]
      : []),
  ];
}

function commandsFor(
  { verb, verbs, resource, resourceName, namespace }: Grant,
  { account, cluster }: Refused,
): string[] {
  // Grants that differ have names that differ, since kubectl does not add to a role that exists.
  const parts = [account.namespace, account.name, resource.replace('/', ':'), resourceName, verb !== 'get' && verb];
  const name = parts.filter(Boolean).join(':');
  const role = namespace ? 'role' : 'clusterrole';
  const rule = [
    `--verb=${verbs}`,
    `--resource=${resource}`,
    ...(resourceName ? [`--resource-name=${resourceName}`] : []),
  ];
  const subject = `--serviceaccount=${account.namespace}:${account.name}`;
  return [
    // Not joined by &&: the role may be there already.
    `${kubectlCreate(cluster, [role, name, ...rule], namespace)};`,
    kubectlCreate(cluster, [`${role}binding`, name, `--${role}=${name}`, subject], namespace),
  ];
}

/** With the context named, a command that is pasted cannot grant rights in whichever cluster happens to be current. */
function kubectlCreate(cluster: string, words: string[], namespace?: string): string {
  const place = [...(namespace ? ['-n', namespace] : []), '--context', cluster];
  return ['kubectl', 'create', ...words, ...place].map(shellWord).join(' ');
}

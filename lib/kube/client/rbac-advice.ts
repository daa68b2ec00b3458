// When RBAC refuses an impersonated service account, this rewrites the error to say which right is
// missing, and to give the kubectl commands that grant it.

import { ApiError } from '../../api/errors.ts';
import type { Account } from '../../api/kube.ts';
import { shellWord } from '../../core/shell.ts';
import { RBAC_DENIAL, userNameOf } from './refusals.ts';

/** A refused request, with the means to look up what the advice depends on. */
export interface RefusedRequest {
  account: Account;
  cluster: string;
  /** The object's namespace. */
  namespace: string | undefined;
  /** The object's name. It is undefined for a POST, in which RBAC sees no name. */
  name: string | undefined;
  /**
   * Reads the role that the object refers to, if the object is a RoleBinding or a
   * ClusterRoleBinding.
   */
  readRoleRef(): Promise<{ kind?: string; name?: string } | undefined>;
  /** True only if the API server says that the namespace does not exist. */
  isNamespaceMissing(name: string): Promise<boolean>;
  /**
   * Whether the same client has requested that Namespace object, which suggests that it is about to
   * create it.
   */
  managesNamespace(name: string): boolean;
}

interface Grant {
  /** The verb that was refused. */
  verb: string;
  /** The verbs to grant. */
  verbs: string[];
  /** As kubectl takes it, such as `deployments.apps/scale`. */
  resource: string;
  resourceName?: string | undefined;
  /** If undefined, the grant is cluster-wide. */
  namespace?: string | undefined;
}

/**
 * All the verbs that managing an object needs, so that one grant is not followed by three more
 * refusals.
 */
const MANAGING_VERBS = ['get', 'create', 'patch', 'delete'];
const RBAC_GROUP = 'rbac.authorization.k8s.io';
const ESCALATION = /is attempting to grant RBAC permissions not currently held|privileges to use the aggregationRule/;

/** Returns the error unchanged unless it is RBAC's refusal of the impersonated account. */
export async function withRbacAdvice(error: ApiError, refused: RefusedRequest): Promise<ApiError> {
  if (error.status !== 403 || error.reason === 'AdmissionDenied') return error;
  const isEscalation = error.details?.group === RBAC_GROUP && ESCALATION.test(error.message);
  const lines = await (isEscalation ? adviseOnEscalation : adviseOnDenial)(error, refused);
  return lines ? new ApiError(lines.join('\n'), error) : error;
}

async function adviseOnDenial({ message }: ApiError, refused: RefusedRequest): Promise<string[] | undefined> {
  const { account, cluster } = refused;
  const [, user, verb = '', plural = '', group, deniedIn] = RBAC_DENIAL.exec(message) ?? [];
  if (user !== userNameOf(account)) return undefined;

  const [base, subresource] = plural.split('/');
  const resource = [[base, group].filter(Boolean).join('.'), subresource].filter(Boolean).join('/');
  // RBAC treats a Namespace object as being inside that same namespace, but no Role can be created
  // there before it exists. So the advice is a ClusterRole, limited to that one name so that the
  // account cannot delete other namespaces.
  const isNamespace = base === 'namespaces' && !group;
  const [namespace, resourceName] = isNamespace ? [undefined, deniedIn] : [deniedIn, undefined];
  const grant = { verb, verbs: [...new Set([...MANAGING_VERBS, verb])], resource, resourceName, namespace };
  const where = namespace ? `in "${namespace}"` : resourceName ? `named "${resourceName}"` : 'cluster-wide';
  const isMissing = namespace !== undefined && (await refused.isNamespaceMissing(namespace));
  // If the caller is about to create the namespace, one created by hand would conflict with it.
  const willBeCreated = isMissing && refused.managesNamespace(namespace);
  const mustCreateNamespace = isMissing && !willBeCreated;
  const binding = namespace ? `${mustCreateNamespace ? 'namespace and ' : ''}RoleBinding` : 'ClusterRoleBinding';
  const when = willBeCreated ? ', once the namespace has been created' : '';
  return [
    `service account "${account.name}" may not ${verb} ${resource} ${where} on ${cluster}.`,
    `Choose another serviceAccountName, or add the missing ${binding} on ${cluster}${when}:`,
    ...(mustCreateNamespace ? [`${kubectlCreate(cluster, ['namespace', namespace])};`] : []),
    ...commandsFor(grant, refused),
  ];
}

/**
 * Advises on RBAC's escalation check: an account may grant only the rights that it holds itself,
 * unless it has the verb `escalate` on the role, or `bind` for a binding.
 */
async function adviseOnEscalation(
  { message, details }: ApiError,
  refused: RefusedRequest,
): Promise<string[] | undefined> {
  const { account, cluster, namespace } = refused;
  const isBinding = details?.kind?.endsWith('bindings');
  const role = isBinding ? await refused.readRoleRef() : undefined;
  if (isBinding && !(role?.kind && role.name)) return undefined;

  const verb = isBinding ? 'bind' : 'escalate';
  const resource = `${role?.kind ? `${role.kind.toLowerCase()}s` : details?.kind}.${RBAC_GROUP}`;
  const resourceName = role ? role.name : refused.name;
  const lacking = message.split('\n').slice(1);
  const anyRight = `any right ${namespace ? `in "${namespace}"` : 'in the cluster'}`;
  // The commands come before the list of rights, which can be longer than status has room for.
  return [
    `service account "${account.name}" may not grant rights that it does not hold on ${cluster}.`,
    `Choose another serviceAccountName, or let it ${verb} the role, which trusts it with ` +
      `${isBinding ? "that role's rights" : anyRight}:`,
    ...commandsFor({ verb, verbs: [verb], resource, resourceName, namespace }, refused),
    ...(lacking.length > 0
      ? [`It lacks: ${lacking.slice(0, 3).join(' ')}${lacking.length > 3 ? ' and more' : ''}`]
      : []),
  ];
}

function commandsFor(
  { verb, verbs, resource, resourceName, namespace }: Grant,
  { account, cluster }: RefusedRequest,
): string[] {
  // Each different grant gets a different name, because `kubectl create` does not add to an
  // existing role.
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
    // The commands are joined by `;` and not `&&`, because the role may already exist.
    `${kubectlCreate(cluster, [role, name, ...rule], namespace)};`,
    kubectlCreate(cluster, [`${role}binding`, name, `--${role}=${name}`, subject], namespace),
  ];
}

/**
 * The command names its context, so that pasting it cannot grant rights in whichever cluster is
 * current.
 */
function kubectlCreate(cluster: string, words: string[], namespace?: string): string {
  const flags = [...(namespace ? ['-n', namespace] : []), '--context', cluster];
  return ['kubectl', 'create', ...words, ...flags].map(shellWord).join(' ');
}

// The API server's refusals, made fit to show in status: with a way out, and without a Secret's values.

import { ApiError } from '../core/errors.ts';
import type { Account } from '../core/kube.ts';
import { shellWord } from '../core/text.ts';

export function userNameOf({ namespace, name }: Account): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

/** Sorts out two refusals that only their text tells apart, before any of that text is withheld. */
export function withTrueReason(error: ApiError): ApiError {
  // The server reports a field of the wrong type, or an unknown one, as an error of its own.
  if (error.status === 500 && error.message.includes('failed to create typed patch object')) {
    return new ApiError(error.message, { ...error, status: 422, reason: 'Invalid' });
  }
  const denied = /admission webhook .* denied|ValidatingAdmissionPolicy .* denied/.test(error.message);
  return denied ? new ApiError(error.message, { ...error, reason: 'AdmissionDenied' }) : error;
}

const DENIAL = /User "([^"]+)" cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?/;

/** Turns RBAC's refusal of an impersonated account into the commands that grant what is missing. */
export function withMissingBinding(error: ApiError, account: Account, cluster: string): ApiError {
  const [, user, verb = '', plural = '', group, namespace] = DENIAL.exec(error.message) ?? [];
  if (error.status !== 403 || user !== userNameOf(account)) return error;

  const [base, subresource] = plural.split('/');
  const resource = [[base, group].filter(Boolean).join('.'), subresource].filter(Boolean).join('/');
  // All that managing an object takes, so that one grant is not followed by three more refusals.
  const verbs = [...new Set(['get', 'create', 'patch', 'delete', verb])].join(',');
  const name = `${account.namespace}:${account.name}:${resource.replace('/', ':')}`;
  const role = namespace ? 'role' : 'clusterrole';
  const create = (...words: string[]): string =>
    ['kubectl', 'create', ...words, ...(namespace ? ['-n', namespace] : [])].map(shellWord).join(' ');
  const message = [
    `service account "${account.name}" may not ${verb} ${resource} ${namespace ? `in "${namespace}"` : 'cluster-wide'} on ${cluster}.`,
    `Choose another serviceAccountName, or add the missing ${namespace ? 'RoleBinding' : 'ClusterRoleBinding'} on ${cluster}:`,
    // Not joined by &&: the role may be there already.
    `${create(role, name, `--verb=${verbs}`, `--resource=${resource}`)};`,
    create(`${role}binding`, name, `--${role}=${name}`, `--serviceaccount=${account.namespace}:${account.name}`),
  ].join('\n');
  return new ApiError(message, error);
}

/**
 * The server echoes what it cannot use, quoted, escaped or in Go's own notation, so searching its text for a Secret's
 * values would miss some. For a write to a Secret, only refusals that cannot quote the body keep their text.
 */
export function withoutSecretValues(error: ApiError): ApiError {
  const { status, reason, details, retryAfterMs } = error;
  const aboutAccess = DENIAL.test(error.message) || details?.causes?.[0]?.reason === 'NamespaceTerminating';
  if ([401, 404, 409, 429].includes(status) || (status === 403 && aboutAccess)) return error;
  const causes = details?.causes?.map((cause) => ({ field: cause.field, reason: cause.reason }));
  const fields = causes?.filter(({ field }) => field).map((cause) => `${cause.field} (${cause.reason})`);
  const message =
    `the API server refused the Secret (${[status, reason].filter(Boolean).join(' ')})` +
    `${fields?.length ? ` at ${fields.join(', ')}` : ''}. Its answer is withheld, as it may quote values; ` +
    'see it with kubectl apply --server-side --dry-run=server.';
  return new ApiError(message, { status, reason, retryAfterMs, details: { name: details?.name, causes } });
}

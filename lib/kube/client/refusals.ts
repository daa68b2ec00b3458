// Prepares the API server's errors to be shown in status: it corrects misleading codes and reasons,
// and removes whatever might quote a Secret's values.

import { ApiError, isStatus } from '../../api/errors.ts';
import type { Account } from '../../api/kube.ts';

/**
 * The user name under which a service account is impersonated, and by which RBAC's errors refer to
 * it.
 */
export function userNameOf({ namespace, name }: Account): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

/**
 * Matches RBAC's refusal, and captures the user, the verb, the resource, its group and the
 * namespace.
 */
export const RBAC_DENIAL: RegExp =
  /User "([^"]+)" cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?/;

const ADMISSION_DENIAL = /admission webhook .* denied|ValidatingAdmissionPolicy .* denied/;
const WEBHOOK_FAILURE = /failed calling webhook "[\w.-]+"|conversion webhook for \S+ Kind=\w+ failed/;
const STRICT_REFUSAL = /strict decoding error: ((?:unknown|duplicate) field "[^"]*"(?:, \w+ field "[^"]*")*)$/;
const UNDECLARED_FIELD = /^failed to create typed patch object \([^)]*\): (\.[\w.-]+: field not declared in schema)$/;

/** A request timed out, although the cluster answers other requests. */
export class SlowRequestError extends ApiError {
  /** The message without the server's own text, which may quote the request's body. */
  readonly advice: string;

  constructor(advice: string, answer?: ApiError) {
    super(answer ? `${advice} Its answer was: ${answer.message}` : advice, {
      ...answer,
      status: 504,
      reason: 'Timeout',
    });
    this.advice = advice;
  }
}

/**
 * Whether the error concerns only its own request, and so does not mean that the cluster is
 * failing.
 */
export function isSlowOrStoppedByWebhook(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  const isSlow = error.status === 504 && error.reason === 'Timeout';
  return isSlow || error.reason === 'AdmissionDenied' || WEBHOOK_FAILURE.test(error.message);
}

/**
 * Sets the status and reason of errors that can be recognised only by their text. Call it before
 * `withoutSecretValues`, which may remove that text.
 */
export function withCorrectedReason(error: ApiError): ApiError {
  // On an apply, the server reports an unknown field, or one of the wrong type, as a 500. The fault
  // is the caller's.
  if (error.status === 500 && error.message.includes('failed to create typed patch object')) {
    return new ApiError(error.message, { ...error, status: 422, reason: 'Invalid' });
  }
  if (isAdmissionDenial(error)) return new ApiError(error.message, { ...error, reason: 'AdmissionDenied' });
  // For a patch, the server quotes the whole object before it names the field. Only the field is
  // kept, since a message that is cut to fit in status would lose it.
  const fields = isStatus(error, 400, 422) && STRICT_REFUSAL.exec(error.message)?.[1];
  return fields ? new ApiError(`strict decoding error: ${fields}`, error) : error;
}

export function isAdmissionDenial({ message }: ApiError): boolean {
  return ADMISSION_DENIAL.test(message);
}

/**
 * Makes the error of a write to a Secret safe to show. The server echoes values that it cannot use,
 * quoted, escaped or in Go's notation, so searching its text for the values would miss some.
 * Instead, the text is kept only for errors that cannot quote the body.
 */
export function withoutSecretValues(error: ApiError): ApiError {
  if (error instanceof SlowRequestError) return new SlowRequestError(error.advice);
  const { status, reason, details, retryAfterMs } = error;
  const aboutAccess = RBAC_DENIAL.test(error.message) || details?.causes?.[0]?.reason === 'NamespaceTerminating';
  // A webhook can deny with any status code, so the code does not show that its text is safe.
  const isDenied = reason === 'AdmissionDenied';
  if (!isDenied && ([401, 404, 409, 429].includes(status) || (status === 403 && aboutAccess))) return error;
  const causes = details?.causes?.map((cause) => ({ field: cause.field, reason: cause.reason }));
  const fields = causes?.filter(({ field }) => field).map((cause) => `${cause.field} (${cause.reason})`);
  const detail = isDenied ? undefined : safeDetailIn(error.message);
  const isImmutable = /immutable|cannot be (changed|modified|updated)/i.test(error.message);
  const atFields = fields?.length ? ` at ${fields.join(', ')}` : '';
  const message =
    `the API server refused the Secret (${[status, reason].filter(Boolean).join(' ')})` +
    `${isImmutable ? ' as immutable' : ''}${detail ? `: ${detail}` : atFields}. ` +
    'Its answer is withheld, as it may quote values; see it with kubectl apply --server-side --dry-run=server.';
  return new ApiError(message, { status, reason, retryAfterMs, details: { name: details?.name, causes } });
}

/** The part of a message that names an unknown field or a failed webhook, and can hold no value. */
function safeDetailIn(message: string): string | undefined {
  return (STRICT_REFUSAL.exec(message) ?? UNDECLARED_FIELD.exec(message))?.[1] ?? WEBHOOK_FAILURE.exec(message)?.[0];
}

// The API server's refusals, made fit to show in status: with their true reason, and without a Secret's values.

import { ApiError, isStatus } from '../../api/errors.ts';
import type { Account } from '../../api/kube.ts';

export function userNameOf({ namespace, name }: Account): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

/** RBAC's refusal, with the user, the verb, the resource, its group and the namespace. */
export const DENIAL: RegExp =
  /User "([^"]+)" cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?/;

const ADMISSION_DENIAL = /admission webhook .* denied|ValidatingAdmissionPolicy .* denied/;
const WEBHOOK_FAILURE = /failed calling webhook "[\w.-]+"|conversion webhook for \S+ Kind=\w+ failed/;
const STRICT_REFUSAL = /strict decoding error: ((?:unknown|duplicate) field "[^"]*"(?:, \w+ field "[^"]*")*)$/;
const UNDECLARED_FIELD = /^failed to create typed patch object \([^)]*\): (\.[\w.-]+: field not declared in schema)$/;

/** A request took too long, in a cluster that answers others. */
export class SlowRequest extends ApiError {
  /** The message without the server's own words, which may quote the request. */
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

/** Whether the error is the trouble of one request, and shows that the cluster itself is there. */
export function isSlowOrStoppedByWebhook(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  const isSlow = error.status === 504 && error.reason === 'Timeout';
  return isSlow || error.reason === 'AdmissionDenied' || WEBHOOK_FAILURE.test(error.message);
}

/** Sorts out the refusals that only their text tells apart, before any of that text is withheld. */
export function withTrueReason(error: ApiError): ApiError {
  // The server reports a field of the wrong type, or an unknown one, as an error of its own.
  if (error.status === 500 && error.message.includes('failed to create typed patch object')) {
    return new ApiError(error.message, { ...error, status: 422, reason: 'Invalid' });
  }
  if (isAdmissionDenial(error)) return new ApiError(error.message, { ...error, reason: 'AdmissionDenied' });
  // For a patch the server quotes the whole object first, so that a message which is cut would lose the field's name.
  const fields = isStatus(error, 400, 422) && STRICT_REFUSAL.exec(error.message)?.[1];
  return fields ? new ApiError(`strict decoding error: ${fields}`, error) : error;
}

export function isAdmissionDenial({ message }: ApiError): boolean {
  return ADMISSION_DENIAL.test(message);
}

/**
 * The server echoes what it cannot use, quoted, escaped or in Go's own notation, so searching its text for a Secret's
 * values would miss some. For a write to a Secret, only refusals that cannot quote the body keep their text.
 */
export function withoutSecretValues(error: ApiError): ApiError {
  if (error instanceof SlowRequest) return new SlowRequest(error.advice);
  const { status, reason, details, retryAfterMs } = error;
  const aboutAccess = DENIAL.test(error.message) || details?.causes?.[0]?.reason === 'NamespaceTerminating';
  // A webhook chooses its own status, so that says nothing about what its text may hold.
  const isDenied = reason === 'AdmissionDenied';
  if (!isDenied && ([401, 404, 409, 429].includes(status) || (status === 403 && aboutAccess))) return error;
  const causes = details?.causes?.map((cause) => ({ field: cause.field, reason: cause.reason }));
  const fields = causes?.filter(({ field }) => field).map((cause) => `${cause.field} (${cause.reason})`);
  const fact = isDenied ? undefined : harmlessFactIn(error.message);
  const isImmutable = /immutable|cannot be (changed|modified|updated)/i.test(error.message);
  const message =
    `the API server refused the Secret (${[status, reason].filter(Boolean).join(' ')})` +
    `${isImmutable ? ' as immutable' : ''}${fact ? `: ${fact}` : fields?.length ? ` at ${fields.join(', ')}` : ''}. ` +
    'Its answer is withheld, as it may quote values; see it with kubectl apply --server-side --dry-run=server.';
  return new ApiError(message, { status, reason, retryAfterMs, details: { name: details?.name, causes } });
}

/** The name of a field that the kind lacks, or of a webhook that failed. */
function harmlessFactIn(message: string): string | undefined {
  return (STRICT_REFUSAL.exec(message) ?? UNDECLARED_FIELD.exec(message))?.[1] ?? WEBHOOK_FAILURE.exec(message)?.[0];
}

// A client for the outside service, which is often unavailable and takes a while to set up an
// account.
import { PermanentError } from 'outrigger-k8s';
import * as z from 'zod';

const accountSchema = z.object({ state: z.enum(['pending', 'active']), loginUrl: z.string() });

export async function putAccount(
  id: string,
  account: object,
  signal: AbortSignal,
): Promise<z.infer<typeof accountSchema>> {
  const response = await call('PUT', id, signal, account);
  // The same request would be refused again, so it is not retried until the Tenant is edited.
  if (response.status === 422) throw new PermanentError('Refused', `The directory refused: ${await response.text()}`);
  if (!response.ok) throw new Error(`The directory answered ${response.status}.`);
  return accountSchema.parse(await response.json());
}

export async function deleteAccount(id: string, signal: AbortSignal): Promise<void> {
  const response = await call('DELETE', id, signal);
  // A 404 is success: the account was never made, or an earlier attempt deleted it.
  if (!response.ok && response.status !== 404) throw new Error(`The directory answered ${response.status}.`);
}

/**
 * There is no retry loop here. Outrigger retries a thrown error with backoff, and no Lambda
 * function runs in between.
 */
function call(method: string, id: string, signal: AbortSignal, body?: object): Promise<Response> {
  const { DIRECTORY_URL } = process.env;
  if (!DIRECTORY_URL) throw new Error("DIRECTORY_URL is not set. Add it to the reconciler's environment.");
  return fetch(`${DIRECTORY_URL}/accounts/${id}`, {
    method,
    headers: { 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
    signal: AbortSignal.any([signal, AbortSignal.timeout(5000)]),
  });
}

// Decides which cluster a request speaks for, from its credential alone. Both functions resolve to
// the cluster's name, or throw an `HttpError` of 401.

import { HttpError, type WebhookRequest } from './http.ts';
import type { Keyring } from './keyring.ts';
import {
  clusterOfToken,
  isSameInConstantTime,
  parseSignature,
  SIGNATURE_HEADER,
  signatureOf,
  TOLERANCE_SECONDS,
  type TokenPurpose,
  tokenOf,
} from './token.ts';

export interface AuthContext {
  keyring: Keyring;
  settings: { clusters: readonly { name: string }[] };
  now(): number;
}

export async function authenticateByToken(context: AuthContext, token: string, purpose: TokenPurpose): Promise<string> {
  const cluster = clusterOfToken(token);
  if (cluster && (await isAccepted(context, cluster, purpose, (expected) => isSameInConstantTime(expected, token))))
    return cluster;
  const command = purpose === 'wake' ? 'token' : 'manifests';
  throw new HttpError(
    401,
    `The token is missing, wrong or withdrawn. \`outrigger ${command}\` prints the current one.`,
  );
}

export async function authenticateBySignature(
  context: AuthContext,
  { headers, body }: WebhookRequest,
): Promise<string> {
  const header = headers[SIGNATURE_HEADER] ?? '';
  const claim = parseSignature(header);
  if (!claim) throw new HttpError(401, `Send the header ${SIGNATURE_HEADER}: cluster=NAME,t=SECONDS,v1=HMAC.`);
  const { cluster, seconds } = claim;
  const skew = Math.round(Math.abs(context.now() / 1000 - seconds));
  if (skew > TOLERANCE_SECONDS) {
    throw new HttpError(
      401,
      `The signature is stale: its time is ${skew} s from ours, and ${TOLERANCE_SECONDS} s is allowed. Set the sender's clock.`,
    );
  }
  const signs = (token: string): boolean => isSameInConstantTime(signatureOf(token, seconds, body), header);
  if (await isAccepted(context, cluster, 'forwarder', signs)) return cluster;
  throw new HttpError(401, 'The signature is wrong. If the secret was rotated, apply `outrigger manifests` again.');
}

/** An unknown cluster is refused just as a wrong token is, and costs no call to Secrets Manager. */
async function isAccepted(
  context: AuthContext,
  cluster: string,
  purpose: TokenPurpose,
  matches: (token: string) => boolean,
): Promise<boolean> {
  if (!context.settings.clusters.some(({ name }) => name === cluster)) return false;
  return context.keyring.accepts(cluster, (secret) => matches(tokenOf(secret, cluster, purpose)));
}

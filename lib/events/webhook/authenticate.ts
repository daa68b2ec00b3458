// Which cluster a request speaks for. Only its credential decides that.

import { HttpError, type WebhookRequest } from './http.ts';
import type { Keyring } from './keyring.ts';
import {
  clusterOfToken,
  isSame,
  parseSignature,
  SIGNATURE_HEADER,
  signatureOf,
  TOLERANCE_SECONDS,
  type TokenPurpose,
  tokenOf,
} from './token.ts';

export interface Gate {
  keyring: Keyring;
  settings: { clusters: readonly { name: string }[] };
  now(): number;
}

export async function byToken(gate: Gate, token: string, use: TokenPurpose): Promise<string> {
  const cluster = clusterOfToken(token);
  if (cluster && (await accepts(gate, cluster, use, (expected) => isSame(expected, token)))) return cluster;
  const command = use === 'wake' ? 'token' : 'manifests';
  throw new HttpError(
    401,
    `The token is missing, wrong or withdrawn. \`outrigger ${command}\` prints the current one.`,
  );
}

export async function bySignature(gate: Gate, { headers, body }: WebhookRequest): Promise<string> {
  const header = headers[SIGNATURE_HEADER] ?? '';
  const claim = parseSignature(header);
  if (!claim) throw new HttpError(401, `Send the header ${SIGNATURE_HEADER}: cluster=NAME,t=SECONDS,v1=HMAC.`);
  const { cluster, seconds } = claim;
  const skew = Math.round(Math.abs(gate.now() / 1000 - seconds));
  if (skew > TOLERANCE_SECONDS) {
    throw new HttpError(
      401,
      `The signature is stale: its time is ${skew} s from ours, and ${TOLERANCE_SECONDS} s is allowed. Set the sender's clock.`,
    );
  }
  const signs = (token: string): boolean => isSame(signatureOf(token, seconds, body), header);
  if (await accepts(gate, cluster, 'forwarder', signs)) return cluster;
  throw new HttpError(401, 'The signature is wrong. If the secret was rotated, apply `outrigger manifests` again.');
}

/** A cluster that the deployment does not have gets the same answer as a wrong token, and costs no look-up. */
async function accepts(
  gate: Gate,
  cluster: string,
  use: TokenPurpose,
  fits: (token: string) => boolean,
): Promise<boolean> {
  if (!gate.settings.clusters.some(({ name }) => name === cluster)) return false;
  return gate.keyring.accepts(cluster, (secret) => fits(tokenOf(secret, cluster, use)));
}

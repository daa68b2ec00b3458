// The webhook's credentials. A cluster's secret stays in AWS. Each kind of caller holds a token
// that is derived from it and is good for that purpose alone. So the token in an admission URL,
// which many people can read, cannot be used to sign a forwarder's batch.
import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import { ConfigError } from '../../api/errors.ts';

export type TokenPurpose = 'forwarder' | 'admission' | 'wake';

export const SIGNATURE_HEADER = 'outrigger-signature';

/**
 * How far a signature's time may be from ours. A replay within that time only has the same objects
 * reconciled again, which is harmless.
 */
export const TOLERANCE_SECONDS = 300;

const MIN_SECRET_LENGTH = 32;
const TOKEN = /^([a-z0-9-]{1,63})\.[0-9a-f]{64}$/;
const SIGNATURE = /^cluster=([a-z0-9-]{1,63}),t=(\d{1,12}),v1=[0-9a-f]{64}$/;

/** The secret without the line break that `echo` adds. Throws if it is short enough to be guessed. */
export function usableSecret(id: string, stored: string): string {
  const secret = stored.trim();
  if (secret.length >= MIN_SECRET_LENGTH) return secret;
  throw new ConfigError(`The secret ${id} is too short. Store at least ${MIN_SECRET_LENGTH} random characters in it.`);
}

export function tokenOf(secret: string, cluster: string, purpose: TokenPurpose): string {
  return `${cluster}.${createHmac('sha256', secret).update(`${purpose}:${cluster}`).digest('hex')}`;
}

/** The cluster that a token claims to speak for, or undefined if the text is no token. */
export function clusterOfToken(token: string): string | undefined {
  return TOKEN.exec(token)?.[1];
}

/** The value of the signature header. The token itself is never sent. */
export function signatureOf(token: string, seconds: number, body: Uint8Array | string): string {
  const mac = createHmac('sha256', token).update(`${seconds}.`).update(body).digest('hex');
  return `cluster=${clusterOfToken(token)},t=${seconds},v1=${mac}`;
}

export function parseSignature(header: string): { cluster: string; seconds: number } | undefined {
  const [, cluster, seconds] = SIGNATURE.exec(header) ?? [];
  return cluster ? { cluster, seconds: Number(seconds) } : undefined;
}

/** Takes the same time wherever the two differ, so that timing reveals nothing about a token. */
export function isSameInConstantTime(a: string, b: string): boolean {
  const hash = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(hash(a), hash(b));
}

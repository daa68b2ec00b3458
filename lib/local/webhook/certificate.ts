import { KeyObject } from 'node:crypto';
import { LOOPBACK } from '../process/ports.ts';

const DAY_MS = 24 * 3600_000;
const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/**
 * Creates a self-signed certificate for 127.0.0.1, and its key, as PEM. It is not a certificate authority,
 * so a client that trusts it trusts nothing else.
 */
export async function createLoopbackCertificate(): Promise<{ cert: string; key: string }> {
  // The library needs this polyfill first, which adds to the global `Reflect`. Both are imported here so
  // that a user's tests, which load the embedded stack's modules, get neither unless they need a certificate.
  await import('reflect-metadata');
  const { SubjectAlternativeNameExtension, X509CertificateGenerator } = await import('@peculiar/x509');

  const keys = await crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const certificate = await X509CertificateGenerator.createSelfSigned({
    name: 'CN=Outrigger embedded webhook',
    keys,
    signingAlgorithm: ALGORITHM,
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + 365 * DAY_MS),
    extensions: [new SubjectAlternativeNameExtension([{ type: 'ip', value: LOOPBACK }])],
  });
  return {
    cert: `${certificate.toString('pem')}\n`,
    key: KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { ConfigError, messageOf } from '../../api/errors.ts';
import { decodeText } from '../../files/decode.ts';

const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----(.*?)(?:-----END CERTIFICATE-----|$)/gs;

/**
 * Returns the certificates in a PEM or DER file as normalised PEM. Anything else in the file, such
 * as a private key, is left out.
 */
export function readCertificates(file: string): string {
  const refuse = (problem: string): never => {
    throw new ConfigError(
      `${problem} Name a PEM file, saved as UTF-8, with the authority that signed the webhook's certificate.`,
    );
  };
  let bytes = Buffer.alloc(0);
  try {
    bytes = readFileSync(file);
  } catch (error) {
    refuse(`Cannot read ${file}: ${messageOf(error)}.`);
  }
  const blocks = [...decodeText(bytes).matchAll(PEM_CERTIFICATE)].map(([, text = '']) => Buffer.from(text, 'base64'));
  return (blocks.length > 0 ? blocks : [bytes])
    .map((der, index) => {
      try {
        return new X509Certificate(der).toString();
      } catch {
        return refuse(
          blocks.length > 0 ? `Certificate ${index + 1} in ${file} is damaged.` : `${file} holds no certificate.`,
        );
      }
    })
    .join('');
}

// The API server's `Warning` headers, which report a deprecated API, a dropped field or a policy's
// objection.

/** A code, an agent and a quoted text, as in RFC 7234. A proxy may join several headers with commas. */
const WARNING = /(?:^|,)\s*(\d{3}) \S+ "((?:[^"\\]|\\.)*)"/g;
/**
 * Kubernetes uses only this code. Warnings with other codes come from caches between us and the
 * server.
 */
const MISCELLANEOUS = '299';

export function parseWarnings(headers: readonly string[] = []): string[] {
  return (
    headers
      .flatMap((header) => [...header.matchAll(WARNING)])
      .filter(([, code]) => code === MISCELLANEOUS)
      // Node reads a header as Latin-1, and the server writes UTF-8.
      .map(([, , quoted = '']) => Buffer.from(quoted.replace(/\\(.)/g, '$1'), 'latin1').toString())
  );
}

/** The server's own warnings that name a field or a fault, and never a value. */
const SAFE_TO_SHOW =
  /^(?:(?:unknown|duplicate) field "[\w.-]+"|tls: (?:private key does not match public key|failed to find any PEM data in (?:certificate|key) input))$/;
const POLICY = /^Validation failed for (ValidatingAdmissionPolicy '[\w.-]+')/;

/**
 * Makes a warning about a write to a Secret safe to show. A webhook or a policy may quote the
 * Secret's values in any encoding, so every text is withheld unless it is known to be safe.
 */
export function warningWithoutSecretValues(text: string): string {
  if (SAFE_TO_SHOW.test(text)) return text;
  return (
    `${POLICY.exec(text)?.[1] ?? 'The API server'} warned about the Secret. The text is withheld, as it may quote ` +
    'values; see it with kubectl apply --server-side --dry-run=server.'
  );
}

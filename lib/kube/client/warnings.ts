// The API server's `Warning` headers, by which it tells of a deprecated API, a dropped field or a policy's objection.

/** A code, an agent and a quoted text, as in RFC 7234. A proxy may join several headers with commas. */
const WARNING = /(?:^|,)\s*(\d{3}) \S+ "((?:[^"\\]|\\.)*)"/g;
/** Kubernetes uses this code alone. The others come from caches on the way. */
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
const HARMLESS =
  /^(?:(?:unknown|duplicate) field "[\w.-]+"|tls: (?:private key does not match public key|failed to find any PEM data in (?:certificate|key) input))$/;
const POLICY = /^Validation failed for (ValidatingAdmissionPolicy '[\w.-]+')/;

/** A webhook or a policy may quote a Secret's values in any encoding, so only a text that is known to be safe stays. */
export function warningWithoutSecretValues(text: string): string {
  if (HARMLESS.test(text)) return text;
  return (
    `${POLICY.exec(text)?.[1] ?? 'The API server'} warned about the Secret. The text is withheld, as it may quote ` +
    'values; see it with kubectl apply --server-side --dry-run=server.'
  );
}

const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/**
 * The number that a Kubernetes quantity such as `500m` or `10Gi` stands for. NaN for anything else, so
 * that it neither equals nor exceeds any amount.
 */
export function amountOf(value: unknown): number {
  const [, digits, binary, decimal = '', exponent] = (typeof value !== 'object' && QUANTITY.exec(String(value))) || [];
  const scale = binary ? 1024 ** ('KMGTPE'.indexOf(binary) + 1) : 1;
  // The digits and the exponent are parsed as one number, because multiplying by a power of ten can
  // leave a rounding error.
  return Number(`${digits}e${exponent ?? EXPONENTS[decimal] ?? 0}`) * scale;
}

import type { APIGatewayProxyStructuredResultV2, LambdaFunctionURLEvent } from 'aws-lambda';
import type * as z from 'zod';
import { describeIssues, oneLine } from '../../api/values/text.ts';

export interface WebhookRequest {
  method: string;
  path: string;
  query: URLSearchParams;
  /** Names are in lower case. */
  headers: Record<string, string | undefined>;
  body: Uint8Array;
}

export interface WebhookResponse {
  status: number;
  body: object;
  /** What went wrong, in words that are safe to log: nothing in them comes from the request. */
  trouble?: string | undefined;
}

/** The request cannot be served. The message goes to the caller alone, since it may quote what they sent. */
export class HttpError extends Error {
  override readonly name = 'HttpError';
  readonly status: number;

  constructor(status: number, message: string) {
    super(oneLine(message, 500));
    this.status = status;
  }
}

/** Throws a 400 that names the cause. */
export function decodeBody<T>(body: Uint8Array, schema: z.ZodType<T>, what: string): T {
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder().decode(body));
  } catch {
    throw new HttpError(400, `The body is not JSON. Send ${what}.`);
  }
  const parsed = schema.safeParse(json);
  if (parsed.success) return parsed.data;
  throw new HttpError(400, `The body is not ${what}: ${describeIssues(parsed.error.issues)}`);
}

export type UrlResult = APIGatewayProxyStructuredResultV2;

export function fromUrlEvent(event: LambdaFunctionURLEvent): WebhookRequest {
  return {
    method: event.requestContext.http.method,
    path: event.rawPath,
    query: new URLSearchParams(event.rawQueryString),
    headers: Object.fromEntries(Object.entries(event.headers).map(([name, value]) => [name.toLowerCase(), value])),
    body: Buffer.from(event.body ?? '', event.isBase64Encoded ? 'base64' : 'utf8'),
  };
}

export function toUrlResult({ status, body }: WebhookResponse): UrlResult {
  const headers = { 'content-type': 'application/json', ...(status === 405 && { allow: 'POST' }) };
  return { statusCode: status, headers, body: `${JSON.stringify(body)}\n` };
}

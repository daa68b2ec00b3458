// The webhook's requests and responses, and their conversion from and to the payloads of a Lambda
// Function URL (format 2.0).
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
  /** What went wrong on our side. It is logged and not sent, and holds nothing from the request. */
  internalError?: string | undefined;
}

/** Refuses a request. The message is sent to the caller and never logged, since it may quote them. */
export class HttpError extends Error {
  override readonly name = 'HttpError';
  readonly status: number;

  constructor(status: number, message: string) {
    super(oneLine(message, 500));
    this.status = status;
  }
}

/** Parses a JSON body. Otherwise it throws a 400 that says why the body is not `what`. */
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

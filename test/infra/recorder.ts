import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { assumedRoleXml } from '../support/aws/sts.ts';
import { rightsFor } from '../support/cluster/rights.ts';
import { ACCOUNT, REGION } from './synthesis.ts';

const arnOf = (service, resource) => `arn:aws:${service}:${REGION}:${ACCOUNT}:${resource}`;

/**
 * Stands in for AWS, and records the IAM permission that each call needs. A caller is identified by
 * its access key. SQS calls are passed on to the embedded SQS, and EKS, STS and Secrets Manager calls
 * are answered here. Any other call is recorded and refused.
 */
export async function startRecorder({ sqs, secrets, eksCluster }) {
  const calls = new Map();
  const refusals = new Set();
  const answer = async (request) => {
    const [, caller] = /Credential=([^/]+)/.exec(request.headers.authorization);
    const needs = (action, resource) => calls.set(`${caller} ${action} ${resource}`, { caller, action, resource });
    const [service, action] = (request.headers['x-amz-target'] ?? '').split('.');
    const sent = await text(request);
    const role = new URLSearchParams(sent).get('RoleArn');
    if (role) {
      needs('sts:AssumeRole', role);
      return new Response(assumedRoleXml('describer'));
    }
    const input = JSON.parse(sent || '{}');

    if (request.method === 'GET' && request.url.startsWith('/clusters/')) {
      needs('eks:DescribeCluster', arnOf('eks', `cluster/${request.url.split('/').pop()}`));
      return Response.json({ cluster: eksCluster });
    }
    if (service === 'secretsmanager') {
      needs(`secretsmanager:${action}`, arnOf(service, `secret:${input.SecretId}-a1B2c3`));
      return Response.json({ SecretString: secrets[input.SecretId] });
    }
    if (service !== 'AmazonSQS') {
      needs(`${service}:${action}`, request.url);
      return Response.json({}, { status: 400 });
    }
    for (const [right, queue] of rightsFor(action, input)) needs(right, arnOf('sqs', queue));
    if (refusals.delete(action)) return Response.json({ __type: 'UnsupportedOperation' }, { status: 400 });
    const { 'content-type': type, 'x-amz-target': target } = request.headers;
    const body = JSON.stringify({ ...input, QueueUrl: input.QueueUrl?.replace(/.*(?=\/)/, sqs.queueBaseUrl) });
    return fetch(sqs.env.AWS_ENDPOINT_URL, {
      method: 'POST',
      body,
      headers: { 'content-type': type, 'x-amz-target': target },
    });
  };
  const server = createServer(async (request, response) => {
    const answered = await answer(request).catch(() => Response.json({}, { status: 503 }));
    response.writeHead(answered.status, { 'content-type': 'application/x-amz-json-1.0' }).end(await answered.text());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    callsOf: (caller) => [...calls.values()].filter((call) => call.caller === caller),
    refuseOnce: (action) => refusals.add(action),
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

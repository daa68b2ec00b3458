import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { toleratingHangUps } from '../listener.ts';

const audienceOf = (token) => token && JSON.parse(Buffer.from(token.split('.')[1], 'base64url')).aud[0];

/** STS and the Pod Identity agent on loopback, at `url`. They refuse every pod until `admit` is called. */
export async function startIdentities(roleArn) {
  let isAdmitting = false;
  const keys = {
    AccessKeyId: 'pod',
    SecretAccessKey: 'pod',
    Expiration: new Date(Date.now() + 3600_000).toISOString(),
  };
  const server = createServer(
    toleratingHangUps(async (request, response) => {
      if (!isAdmitting) return response.writeHead(404).end();
      if (request.url === '/v1/credentials' && audienceOf(request.headers.authorization) === 'pods.eks.amazonaws.com')
        return response.end(JSON.stringify({ ...keys, Token: 'pod' }));
      const form = new URLSearchParams(await text(request));
      if (audienceOf(form.get('WebIdentityToken')) !== 'sts.amazonaws.com' || form.get('RoleArn') !== roleArn)
        return response.writeHead(403).end();
      const tag = ([name, inner]) => `<${name}>${inner}</${name}>`;
      const credentials = tag([
        'Credentials',
        Object.entries({ ...keys, SessionToken: 'pod' })
          .map(tag)
          .join(''),
      ]);
      response.end(tag(['AssumeRoleWithWebIdentityResponse', tag(['AssumeRoleWithWebIdentityResult', credentials])]));
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const admit = () => {
    isAdmitting = true;
  };
  return { url: `http://127.0.0.1:${server.address().port}`, admit };
}

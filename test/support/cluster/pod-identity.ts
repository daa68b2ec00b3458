import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { toleratingHangUps } from '../listener.ts';

const TOKEN = 'projected-token';

/** STS and the Pod Identity agent on loopback. Returns the variables that EKS gives a pod for each. */
export async function startIdentities(directory, roleArn) {
  const tokenFile = join(directory, TOKEN);
  writeFileSync(tokenFile, TOKEN);
  const keys = {
    AccessKeyId: 'pod',
    SecretAccessKey: 'pod',
    Expiration: new Date(Date.now() + 3600_000).toISOString(),
  };
  const server = createServer(
    toleratingHangUps(async (request, response) => {
      if (request.headers.authorization === TOKEN) return response.end(JSON.stringify({ ...keys, Token: 'pod' }));
      const form = new URLSearchParams(await text(request));
      if (form.get('WebIdentityToken') !== TOKEN || form.get('RoleArn') !== roleArn)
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
  const url = `http://127.0.0.1:${server.address().port}`;
  return {
    IRSA: { AWS_ENDPOINT_URL_STS: url, AWS_ROLE_ARN: roleArn, AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile },
    'Pod Identity': {
      AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/v1/credentials`,
      AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: tokenFile,
    },
  };
}

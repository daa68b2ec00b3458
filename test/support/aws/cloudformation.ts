import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { toleratingHangUps } from '../listener.ts';

const escaped = (value) => value.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

/** The two calls by which a deployment is found. `stacks` holds `{region, metadata, status, outputs}` by name. */
export async function startCloudFormation(stacks) {
  const callers = [];
  const server = createServer(
    toleratingHangUps(async (request, response) => {
      const input = new URLSearchParams(await text(request));
      const [action, name] = [input.get('Action'), input.get('StackName')];
      const [, key, region] = /Credential=([^/]+)\/\d+\/([^/]+)/.exec(request.headers.authorization);
      callers.push({ key, region });
      const refuse = (code, message) =>
        response
          .writeHead(400)
          .end(`<ErrorResponse><Error><Code>${code}</Code><Message>${message}</Message></Error></ErrorResponse>`);
      if (key === 'expired') return refuse('ExpiredToken', 'The security token included in the request is expired');
      if (stacks[name]?.region !== region) return refuse('ValidationError', `Stack with id ${name} does not exist`);

      const { metadata, status = 'UPDATE_COMPLETE', outputs = {} } = stacks[name];
      const members = Object.entries(outputs).map(
        ([key, value]) => `<member><OutputKey>${key}</OutputKey><OutputValue>${value}</OutputValue></member>`,
      );
      const result = {
        GetTemplateSummary: metadata
          ? `<Metadata>${escaped(JSON.stringify(metadata))}</Metadata>`
          : '<Version>1</Version>',
        DescribeStacks:
          `<Stacks><member><StackId>arn:aws:cloudformation:${region}:111111111111:stack/${name}/1</StackId>` +
          `<StackStatus>${status}</StackStatus><Outputs>${members.join('')}</Outputs></member></Stacks>`,
      }[action];
      return response.end(`<${action}Response><${action}Result>${result}</${action}Result></${action}Response>`);
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    callers,
    env: { AWS_ENDPOINT_URL_CLOUDFORMATION: `http://127.0.0.1:${server.address().port}` },
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

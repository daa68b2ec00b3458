import { once } from 'node:events';
import { createServer } from 'node:http';

/**
 * The calls by which EKS clusters are listed and described, one cluster to a page. Each of `clusters` is
 * a description with its `arn`, and may have `addons`. A caller's access key is its account.
 */
export async function startEks(clusters) {
  const server = createServer((request, response) => {
    const [, account, region] = /Credential=([^/]+)\/\d+\/([^/]+)/.exec(request.headers.authorization);
    const visible = clusters.filter(({ arn }) => arn.includes(`:${region}:${account}:`));
    const { pathname, searchParams } = new URL(request.url, 'http://eks');
    const [, , name, part] = pathname.split('/');
    const cluster = visible.find((each) => each.name === name);
    const index = Number(searchParams.get('nextToken'));
    const page = {
      clusters: visible.slice(index, index + 1).map((each) => each.name),
      nextToken: visible[index + 1] && String(index + 1),
    };
    if (name && !cluster) response.writeHead(404, { 'x-amzn-errortype': 'ResourceNotFoundException' });
    response.end(JSON.stringify(!name ? page : part ? { addons: cluster?.addons ?? [] } : { cluster }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    env: { AWS_ENDPOINT_URL_EKS: `http://127.0.0.1:${server.address().port}` },
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

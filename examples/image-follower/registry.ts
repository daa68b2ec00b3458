// A stand-in for ECR's DescribeImages, on loopback. Run this file to use it beside `outrigger dev`.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { digest } from 'outrigger-k8s';

export interface Registry extends Disposable {
  url: string;
  /** Points a tag such as `shop:stable` at a new image, and returns its digest. */
  push(tag: string): string;
}

export async function startRegistry(port = 0): Promise<Registry> {
  const digests = new Map<string, string>();
  const push = (tag: string): string => {
    const imageDigest = `sha256:${digest(`${tag} ${digests.get(tag)}`).padEnd(64, '0')}`;
    digests.set(tag, imageDigest);
    return imageDigest;
  };
  const server = createServer(async (request, response) => {
    if (request.method === 'PUT') return void response.end(`${push(request.url?.slice(1) ?? '')}\n`);
    const asked = (await json(request).catch(() => ({}))) as {
      repositoryName?: string;
      imageIds?: { imageTag: string }[];
    };
    const tag = `${asked.repositoryName}:${asked.imageIds?.[0]?.imageTag}`;
    const imageDigest = digests.get(tag);
    const missing = { __type: 'ImageNotFoundException', message: `There is no image ${tag}.` };
    response
      .writeHead(imageDigest ? 200 : 400)
      .end(JSON.stringify(imageDigest ? { imageDetails: [{ imageDigest }] } : missing));
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, push, [Symbol.dispose]: () => server.close().closeAllConnections() };
}

if (import.meta.main) {
  const registry = await startRegistry(8098);
  registry.push('shop:stable');
  console.log(`The registry is at ${registry.url}. To push an image: curl -X PUT ${registry.url}/shop:stable`);
}

// A stand-in for the outside service, on loopback. Run this file to use it beside `outrigger dev`.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';

export interface FlakyDirectory extends Disposable {
  url: string;
  accounts: Map<string, object>;
  /** Called for each request. While it returns true, the response is a 503. */
  isDown: () => boolean;
}

/** A new account is pending at first, and active from the next request on. */
export async function startDirectory(port = 0): Promise<FlakyDirectory> {
  const server = createServer(async (request, response) => {
    const id = request.url?.split('/').pop() ?? '';
    const answer = (status: number, body = ''): void => void response.writeHead(status).end(body);
    if (directory.isDown()) return answer(503);
    if (request.method === 'DELETE') return answer(directory.accounts.delete(id) ? 204 : 404);
    const account = (await json(request).catch(() => ({}))) as { owner?: string };
    if (!account.owner?.endsWith('@example.com')) return answer(422, 'the owner must be at example.com.');
    const state = directory.accounts.has(id) ? 'active' : 'pending';
    directory.accounts.set(id, account);
    answer(200, JSON.stringify({ state, loginUrl: `https://login.example.com/${id}` }));
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const directory: FlakyDirectory = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    accounts: new Map(),
    isDown: () => false,
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
  return directory;
}

if (import.meta.main) {
  const directory = await startDirectory(8099);
  directory.isDown = () => Math.random() < 0.5;
  console.log(`The directory is at ${directory.url}, and fails half of its requests.`);
}

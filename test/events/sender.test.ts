import { setDefaultCACertificates } from 'node:tls';
import { expect, it } from 'vitest';
import { WebhookSender } from '../../lib/events/webhook/sender.ts';
import { serveWebhook, siteRequest } from '../support/webhook.ts';

async function setUp({ trusted = true } = {}) {
  const served = await serveWebhook();
  setDefaultCACertificates(trusted ? [served.url.certificate] : []);
  return { ...served, sender: new WebhookSender(served.url.url, () => served.token('forwarder')) };
}

it('counts a key as sent only when the answer says that SQS has that key', async () => {
  const { sender, server, url, sent } = await setUp();
  expect(await sender.enqueue([siteRequest('foreign', { cluster: 'other' }), siteRequest('own')])).toEqual([
    expect.stringContaining('answered 403: edge may not wake'),
    undefined,
  ]);
  expect(sent).toMatchObject([{ name: 'own' }]);

  server.down = true;
  expect(await sender.enqueue([siteRequest('own')])).toEqual([
    expect.stringContaining('answered 503: SQS did not take'),
  ]);
  url.down = true;
  expect(await sender.enqueue([siteRequest('own')])).toEqual([
    expect.stringContaining('Could not post to https://127.0.0.1'),
  ]);
});

it.for(['', '<html>Sign in</html>', 'null', '{"results":[]}', '{"results":[null]}', '{"results":[{"queued":"no"}]}'])(
  "does not take a proxy's 200 with the body %j as proof that the key is queued",
  async (body) => {
    const { sender, url } = await setUp();
    url.invoke = async () => ({ statusCode: 200, body });
    expect(await sender.enqueue([siteRequest('own')])).toEqual([expect.stringContaining('did not say that')]);
  },
);

it('reports a key as unsent when the function is at its concurrency limit', async () => {
  const { sender, url } = await setUp();
  const [gate, { invoke }] = [Promise.withResolvers(), url];
  url.invoke = (event) => gate.promise.then(() => invoke(event));
  const sends = ['a', 'b', 'c'].map((name) => sender.enqueue([siteRequest(name)]));
  expect(await Promise.race(sends)).toEqual([expect.stringContaining('answered 429')]);
  gate.resolve();
  expect((await Promise.all(sends)).flat().filter(Boolean)).toHaveLength(1);
});

it('posts nothing over plain HTTP, or to a server that it cannot verify', async () => {
  const { sender, sent, url } = await setUp({ trusted: false });
  expect(await sender.enqueue([siteRequest('own')])).toEqual([expect.stringContaining('certificate')]);
  expect(sent).toEqual([]);
  expect(() => new WebhookSender(url.url.replace('https', 'http'), () => '')).toThrow('must look like https://');
});

// An author's loop on `outrigger dev`: the examples of controllers, the log, the debugger and `wake --wait`.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { startRegistry } from '../../examples/image-follower/registry.ts';
import { root } from '../support/commands.ts';
import { newProject, startDevIn } from '../support/project.ts';

const TALKATIVE = 'test/fixtures/talkative.ts';
const FOLLOWER = 'examples/image-follower/controller.ts';
const lineOf = (text) =>
  readFileSync(join(root, TALKATIVE), 'utf8')
    .split('\n')
    .findIndex((line) => line.includes(text)) + 1;
const note = (text) =>
  JSON.stringify({ apiVersion: 'test.outrigger.dev/v1', kind: 'Note', metadata: { name: 'a' }, spec: { text } });

/** Attaches to every worker thread as an editor does, and resolves to the source line and the variable of the first stop. */
async function attachDebugger(url) {
  const socket = new WebSocket(url);
  await once(socket, 'open');
  let id = 0;
  const send = (method, params) => socket.send(JSON.stringify({ id: ++id, method, params }));
  const [maps, stopped] = [new Map(), Promise.withResolvers()];
  let place;
  socket.addEventListener('message', ({ data }) => {
    const { method, params: { sessionId, message } = {} } = JSON.parse(data);
    const tell = (inner, params) =>
      send('NodeWorker.sendMessageToWorker', {
        sessionId,
        message: JSON.stringify({ id: ++id, method: inner, params }),
      });
    if (method === 'NodeWorker.attachedToWorker') {
      tell('Debugger.enable');
      tell('Runtime.runIfWaitingForDebugger');
    }
    if (method !== 'NodeWorker.receivedMessageFromWorker') return;
    const { method: event, params, result } = JSON.parse(message);
    if (event === 'Debugger.scriptParsed') maps.set(`${sessionId}/${params.scriptId}`, params.sourceMapURL);
    // The second stop is left as it is, as when an editor is closed.
    if (event === 'Debugger.paused' && place) socket.close();
    else if (event === 'Debugger.paused') {
      const [{ callFrameId, location }] = params.callFrames;
      const map = JSON.parse(Buffer.from(maps.get(`${sessionId}/${location.scriptId}`).split(',')[1], 'base64'));
      place = new SourceMap(map).findOrigin(location.lineNumber + 1, location.columnNumber + 1);
      tell('Debugger.evaluateOnCallFrame', { callFrameId, expression: 'words.join("+")' });
    }
    if (place && result?.result) {
      stopped.resolve({ file: place.fileName, line: place.lineNumber, words: result.result.value });
      tell('Debugger.resume');
    }
  });
  send('NodeWorker.enable', { waitForDebuggerOnStart: true });
  return {
    stopped: stopped.promise,
    socket,
    enabled: () => [...maps.values()].some((each) => each?.startsWith('data:')),
  };
}

it('runs the examples, and shows an author what happens', { timeout: 300_000 }, async () => {
  const files = ['examples/reloader/controller.ts', 'examples/teams/controller.ts', FOLLOWER, TALKATIVE];
  const flags = files.flatMap((file) => ['--reconciler', join(root, file)]);
  using registry = await startRegistry();
  flags.push('--env', `AWS_ENDPOINT_URL_ECR=${registry.url}`);
  const dev = await startDevIn(await newProject(), '--inspect', '0', '--max-attempts', '2', ...flags);
  const { shell } = dev;
  const output = () => dev.output;
  expect(dev.output).toContain(`${TALKATIVE}: Reconciler "note": there is no option "finalise"`);

  await shell(`kubectl apply -f '${root}/examples/reloader/web.yaml' -f '${root}/examples/teams/namespace.yaml'`);
  const loaded = () => shell('kubectl get deployment web -o jsonpath={.spec.template.metadata.annotations}');
  await expect.poll(loaded).toContain('example.com/loaded');
  const before = await loaded();
  await shell(`kubectl patch configmap settings -p '{"data":{"colour":"blue"}}'`);
  await expect.poll(loaded).not.toBe(before);
  await shell('kubectl -n shop wait --for=create resourcequota/team rolebinding/team');
  expect(await shell('outrigger wake namespace/shop --wait')).toBe('Namespace shop on hub: ready\n');

  const image = () => shell('kubectl get deployment shop -o jsonpath={..image}');
  const first = registry.push('shop:stable');
  await shell(`kubectl apply -f '${root}/examples/image-follower/shop.yaml'`);
  await expect.poll(image).toContain(first);
  await shell('outrigger wake image-follower/shop --wait');
  const second = registry.push('shop:stable');
  await shell(`outrigger emit -f '${root}/examples/image-follower/push.json'`);
  await expect.poll(image).toContain(second);

  // A failing Namespace shows in kubectl and among the dead letters, until a redrive finds it healthy.
  await shell('kubectl create ns taken; kubectl -n taken create quota team; kubectl label ns taken team=blue');
  await expect.poll(() => shell('outrigger dlq list')).toContain('teams taken on hub: 2 attempts');
  expect(await shell('kubectl get controllerfailures')).toMatch(
    /teams\.taken\.\w+ +Namespace +ResourceQuota taken\/team exists/,
  );
  expect(await shell('outrigger wake teams/taken --wait || echo "exit $?"')).toMatch(
    /: failed \(Failed\)\n.*exists.*\nexit 1/,
  );
  await shell('kubectl -n taken delete quota team; outrigger dlq redrive namespace/taken');
  await expect.poll(() => shell('kubectl get controllerfailures -o name')).toBe('');
  expect(await shell('outrigger doctor')).not.toContain('broken');

  const { stopped, socket, enabled } = await attachDebugger(/Attach a debugger to (ws:\S+)\./.exec(dev.output)[1]);
  await expect.poll(enabled).toBe(true);
  await shell('kubectl apply -f -', note('two words'));
  expect(await stopped).toEqual({
    file: expect.stringContaining(TALKATIVE),
    line: lineOf('debugger;'),
    words: 'two+words',
  });
  await expect.poll(output).toContain('hub note a: Counted words=2 first="two"');
  await expect.poll(output).toContain(`${TALKATIVE}: status.counts.letters was not stored`);

  await shell('kubectl apply -f -', note('bug'));
  await expect.poll(output).toContain(`TypeError at ${TALKATIVE}:${lineOf('spec.missing')}\n`);

  // A function that is left at a breakpoint, or reaches another, must not keep `dev` from stopping.
  await shell('kubectl apply -f -', note('endless'));
  await expect.poll(() => socket.readyState).toBe(WebSocket.CLOSED);
  dev.child.kill('SIGINT');
  await expect.poll(() => dev.child.exitCode).toBe(0);
});

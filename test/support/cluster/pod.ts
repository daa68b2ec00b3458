import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { ConfigMap, Secret, ServiceAccount } from '../../../lib/api/index.ts';
import { objectPath } from '../../../lib/kube/client/paths.ts';
import { freePort } from '../../../lib/local/process/ports.ts';

/** Makes the files under a folder appear at the root, as mounts would, so that the program runs unchanged. */
const mountScript = (root) => `
  import fs from 'node:fs';
  import { syncBuiltinESMExports } from 'node:module';
  const { readFileSync } = fs;
  const moved = (path) => ${JSON.stringify(root)} + path;
  fs.readFileSync = (path, ...rest) => readFileSync(fs.existsSync(moved(path)) ? moved(path) : path, ...rest);
  syncBuiltinESMExports();`;

/**
 * Runs a pod's Node container as a local process, with its arguments, variables, volumes and service account's token.
 * Only its port differs. `image` is what a Dockerfile would supply: `{ entrypoint, files }`. `agent` is the
 * URL of a stand-in for the Pod Identity agent.
 */
export async function runPod(real, pod, { env: moreEnv = {}, image = undefined, agent = 'http://127.0.0.1:1' } = {}) {
  const { namespace, name, uid } = pod.metadata;
  const [container] = pod.spec.containers;
  const root = mkdtempSync(join(real.directory, 'pod-'));
  const write = (path, contents) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), contents);
  };
  const admin = real.controlPlane.admin.cluster;
  const mount = async () => {
    for (const { name: volume, mountPath } of container.volumeMounts) {
      const { configMap, secret, projected } = pod.spec.volumes.find((each) => each.name === volume);
      const { audience, path } = projected?.sources[0].serviceAccountToken ?? {};
      if (audience) {
        write(join(mountPath, path), await token([audience]));
        continue;
      }
      const source = configMap ? [ConfigMap, configMap.name] : secret && [Secret, secret.secretName];
      const files = source
        ? (await real.kube.get(source[0], { namespace, name: source[1] })).data
        : { token: await token(), 'ca.crt': readFileSync(admin['certificate-authority'], 'utf8'), namespace };
      for (const [file, text] of Object.entries(files))
        write(join(mountPath, file), Buffer.from(text, secret ? 'base64' : 'utf8'));
    }
  };
  const token = async (audiences?) => {
    const path = objectPath(ServiceAccount, { namespace, name: pod.spec.serviceAccountName }, 'token');
    const body = { spec: { audiences, boundObjectRef: { apiVersion: 'v1', kind: 'Pod', name, uid } } };
    return (await real.cluster.connection.json({ method: 'POST', path, body })).status.token;
  };
  await mount();
  for (const [path, contents] of Object.entries(image?.files ?? {})) write(path, contents);
  write('mounts.mjs', mountScript(root));

  const server = new URL(admin.server);
  const env = {
    HOME: root,
    KUBERNETES_SERVICE_HOST: server.hostname,
    KUBERNETES_SERVICE_PORT: server.port,
    ...Object.fromEntries(container.env.map(({ name, value }) => [name, value ?? '127.0.0.1'])),
    ...moreEnv,
  };
  // The Pod Identity agent's address is not on this machine. The SDK may read a token file without `readFileSync`.
  if (env.AWS_CONTAINER_CREDENTIALS_FULL_URI)
    env.AWS_CONTAINER_CREDENTIALS_FULL_URI = `${agent}${new URL(env.AWS_CONTAINER_CREDENTIALS_FULL_URI).pathname}`;
  for (const name of ['AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE', 'AWS_WEB_IDENTITY_TOKEN_FILE'])
    if (env[name]) env[name] = join(root, env[name]);
  // Node reads this file before any script can move it.
  if (env.NODE_EXTRA_CA_CERTS) env.NODE_EXTRA_CA_CERTS = join(root, env.NODE_EXTRA_CA_CERTS);
  const port = await freePort();
  const args = container.args.map((arg) =>
    arg
      .replace(/\$\((\w+)\)/g, (_, variable) => env[variable])
      .replace(`]:${container.ports[0].containerPort}`, `]:${port}`),
  );
  const [, script] = container.command ?? image.entrypoint;
  const child = spawn(process.execPath, ['--import', join(root, 'mounts.mjs'), join(root, script), ...args], {
    env,
    cwd: root,
  });
  const running = {
    child,
    output: '',
    exited: once(child, 'exit').then(([code]) => code),
    /** As the kubelet does when a ConfigMap or a Secret has changed. */
    mount,
    probe: (kind) =>
      fetch(`http://127.0.0.1:${port}${container[kind].httpGet.path}`).then(
        async (response) => (response.ok ? 'ok' : await response.text()),
        () => running.output,
      ),
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      running.output += chunk;
    });
  }
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await running.exited;
  });
  return running;
}

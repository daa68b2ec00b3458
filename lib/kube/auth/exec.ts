// Runs a kubeconfig's exec plugin as kubectl does. The runner in @kubernetes/client-node is not used,
// because it sets no KUBERNETES_EXEC_INFO, and hides the terminal from a plugin that asks for a login.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { messageOf } from '../../api/errors.ts';
import { oneLine } from '../../api/values/text.ts';

/** The `exec` field of a kubeconfig's user. */
export interface ExecConfig {
  apiVersion?: string;
  command?: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  provideClusterInfo?: boolean;
  interactiveMode?: 'Never' | 'IfAvailable' | 'Always';
}

/** The `status` of the ExecCredential that a plugin prints. */
export interface ExecStatus {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

/** The name of the extension of a kubeconfig's cluster that is passed on to its plugin. */
const PLUGIN_EXTENSION = 'client.authentication.k8s.io/exec';

/** It has no time limit, since a person may be signing in. No error quotes the plugin's output. */
export async function runExecPlugin(exec: ExecConfig, cluster: Record<string, unknown>): Promise<ExecStatus> {
  const { command, apiVersion, interactiveMode, installHint } = exec;
  if (!command) throw new Error('its exec plugin has no command.');
  const fail = (problem: string): never => {
    throw new Error(`its exec plugin ${oneLine(command)} ${problem}`);
  };
  const interactive = interactiveMode !== 'Never' && process.stdin.isTTY === true;
  if (interactiveMode === 'Always' && !interactive) fail('needs a terminal, and there is none. Run this in one.');
  const spec = { interactive, ...(exec.provideClusterInfo && { cluster: clusterInfoOf(cluster) }) };
  const child = spawn(command, (exec.args ?? []).map(String), {
    env: {
      ...process.env,
      ...Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const [output, [code, signal]] = await Promise.all([text(child.stdout), once(child, 'close')]).catch((error) =>
    fail(`cannot be run: ${messageOf(error)}. ${oneLine(installHint ?? 'Install it, or correct its command.')}`),
  );
  if (code !== 0) fail(`ended with ${signal ?? `exit code ${code}`}. Sign in again, as its own message says.`);
  let status: ExecStatus | undefined;
  try {
    status = JSON.parse(output).status;
  } catch {
    // The parser's message would quote the output, which may hold a token.
  }
  return status?.token || status?.clientCertificateData ? status : fail('printed no ExecCredential with a token.');
}

function clusterInfoOf(cluster: Record<string, unknown>): object {
  const file = cluster['certificate-authority'];
  const extensions = (cluster.extensions ?? []) as { name?: string; extension?: unknown }[];
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
    'certificate-authority-data':
      cluster['certificate-authority-data'] ?? (file ? readFileSync(String(file), 'base64') : undefined),
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'],
    config: extensions.find(({ name }) => name === PLUGIN_EXTENSION)?.extension,
  };
}

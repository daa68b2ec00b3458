import { readFileSync } from 'node:fs';
import { ConfigError } from '../../../api/errors.ts';
import { Secret } from '../../../api/kinds.ts';
import { FUNCTIONS_ACCOUNT } from '../../../deploy/manifests/roles.ts';
import { fromKubeconfig, type KubeconfigChoice } from '../../../kube/auth/credentials.ts';
import { selectContext } from '../../../kube/auth/kubeconfig.ts';
import { Cluster } from '../../../kube/cluster.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';

interface KubeconfigOptions extends KubeconfigChoice {
  server?: string;
}

/** Kubernetes fills in the token of a service account's Secret a moment after it is created. */
const TOKEN_WAIT_MS = 10_000;

/**
 * Prints a kubeconfig for the functions' service account. Only the server's address and certificate
 * authority are copied from the caller's kubeconfig, and never the caller's credentials.
 */
export async function kubeconfig(options: KubeconfigOptions): Promise<void> {
  const context = selectContext(options);
  const [{ name, cluster: callersCluster }] = context.clusters;
  const cluster = new Cluster(name, fromKubeconfig(options));
  const data = await waitForTokenSecret(cluster).finally(() => cluster.connection.close());
  const authorityFile = callersCluster['certificate-authority'];
  const authority =
    callersCluster['certificate-authority-data'] ?? (authorityFile && readFileSync(String(authorityFile), 'base64'));
  const access = {
    server: options.server ?? callersCluster.server,
    'tls-server-name': options.server ? undefined : callersCluster['tls-server-name'],
    // A caller who skips TLS verification has no certificate authority to copy. The functions must
    // still verify the server, so they get the authority from the service account's Secret.
    'certificate-authority-data':
      authority ?? (callersCluster['insecure-skip-tls-verify'] ? data['ca.crt'] : undefined),
  };
  if (/^(localhost|127\.|\[::1\])/.test(new URL(String(access.server)).hostname))
    console.error(`outrigger: Lambda cannot reach ${access.server}. Pass an address that it can reach with --server.`);
  const token = Buffer.from(data.token ?? '', 'base64').toString();
  const replaced = { clusters: [{ name, cluster: access }], users: [{ name, user: { token } }] };
  console.log(JSON.stringify({ apiVersion: 'v1', kind: 'Config', ...context, ...replaced }, null, 2));
}

async function waitForTokenSecret(cluster: Cluster): Promise<Record<string, string>> {
  const title = `Secret ${FUNCTIONS_ACCOUNT.namespace}/${FUNCTIONS_ACCOUNT.name}`;
  for (const giveUpAt = Date.now() + TOKEN_WAIT_MS; Date.now() < giveUpAt; ) {
    const secret = await cluster.client().get(Secret, FUNCTIONS_ACCOUNT);
    if (!secret) {
      throw new ConfigError(
        `${cluster.name} has no ${title}. Give the cluster \`secret\` in the config, and apply \`outrigger manifests\` to it.`,
      );
    }
    if (secret.data?.token) return secret.data;
    await sleepUnlessAborted(200, new AbortController().signal);
  }
  throw new ConfigError(`${cluster.name} has put no token in the ${title}. Check that its controller manager runs.`);
}

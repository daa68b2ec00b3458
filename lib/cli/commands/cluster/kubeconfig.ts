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

/** The cluster fills in a new Secret's token a moment after it is applied. */
const TOKEN_WAIT_MS = 10_000;

/** Prints the functions' own identity. Of the caller's kubeconfig, only the address and its authority are copied. */
export async function kubeconfig(options: KubeconfigOptions): Promise<void> {
  const chosen = selectContext(options);
  const [{ name, cluster: theirs }] = chosen.clusters;
  const cluster = new Cluster(name, fromKubeconfig(options));
  const data = await tokenData(cluster).finally(() => cluster.connection.close());
  const file = theirs['certificate-authority'];
  const authority = theirs['certificate-authority-data'] ?? (file && readFileSync(String(file), 'base64'));
  const access = {
    server: options.server ?? theirs.server,
    'tls-server-name': options.server ? undefined : theirs['tls-server-name'],
    // A caller who skips the check has no authority to copy. The functions check all the same.
    'certificate-authority-data': authority ?? (theirs['insecure-skip-tls-verify'] ? data['ca.crt'] : undefined),
  };
  if (/^(localhost|127\.|\[::1\])/.test(new URL(String(access.server)).hostname))
    console.error(`outrigger: Lambda cannot reach ${access.server}. Give the address that it can with --server.`);
  const token = Buffer.from(data.token ?? '', 'base64').toString();
  const own = { clusters: [{ name, cluster: access }], users: [{ name, user: { token } }] };
  console.log(JSON.stringify({ apiVersion: 'v1', kind: 'Config', ...chosen, ...own }, null, 2));
}

async function tokenData(cluster: Cluster): Promise<Record<string, string>> {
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

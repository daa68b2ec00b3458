// The forwarder, which is the only pod that we run in a cluster, with its account, role and
// settings.
import { digest } from '../../api/key.ts';
import { ConfigMap, Deployment as KubeDeployment, Secret, ServiceAccount } from '../../api/kinds.ts';
import type { Draft } from '../../api/object.ts';
import { partsOf, rbacOf } from '../../core/rbac.ts';
import { SYSTEM_NAMESPACE } from '../../core/settings.ts';
import type { DeployedCluster, Deployment } from '../deployment.ts';
import { FORWARDER_ACCOUNT } from '../names.ts';
import { podIdentityOf } from './aws-identity.ts';
import { BUNDLE_FILE, bundleForwarder } from './forwarder-bundle.ts';
import { manifest, NO_FLUX_SUBSTITUTION } from './objects.ts';

export interface ForwarderChoice {
  /** An image that holds the bundle. Without it, the bundle is in a ConfigMap. */
  image?: string | undefined;
  /** The image that runs the bundle in the ConfigMap. @default NODE_IMAGE */
  nodeImage?: string | undefined;
  /** Where it posts its batches. Without it, it sends to SQS. */
  webhookUrl?: string | undefined;
  /** The certificate authority to trust for that URL, as PEM. Not needed for a public one. */
  certificate?: string | undefined;
}

export const NODE_IMAGE = 'node:24-alpine';
const NAME = FORWARDER_ACCOUNT;
const CODE_CONFIG_MAP = `${NAME}-code`;
const TOKEN_SECRET = `${NAME}-token`;
const HEALTH_PORT = 8081;

export async function forwarderObjects(
  deployment: Deployment,
  cluster: DeployedCluster,
  choice: ForwarderChoice,
): Promise<Draft[]> {
  const { name, hub, queueBaseUrl, reconcilers, version, concurrencyOf } = deployment.settings;
  // The settings leave out the other clusters. Their variables should not be readable here, and
  // adding a cluster must not restart the forwarders of all the others.
  const settings = JSON.stringify({
    version,
    name,
    hub,
    queueBaseUrl,
    clusters: [{ name: cluster.name }],
    reconcilers,
    concurrencyOf,
  });
  const parts = partsOf(deployment.modules.map(({ reconciler }) => reconciler));
  const rules = parts.flatMap((part) => (part.name === 'forwarder' ? part.rules : []));
  const roleArn = !choice.webhookUrl && cluster.eks?.identity === 'irsa' && cluster.forwarderRoleArn;
  const bundle = choice.image ? undefined : await bundleForwarder();
  const files = { 'settings.json': settings, ...(choice.certificate && { 'ca.crt': choice.certificate }) };
  // The bundle is too large for the annotation in which a client-side apply keeps a copy.
  const annotations = { ...NO_FLUX_SUBSTITUTION, 'argocd.argoproj.io/sync-options': 'ServerSideApply=true' };
  return [
    manifest(ServiceAccount, {
      name: NAME,
      ...(roleArn && { annotations: { 'eks.amazonaws.com/role-arn': roleArn } }),
    }),
    ...rbacOf(NAME, rules, { kind: 'ServiceAccount', namespace: SYSTEM_NAMESPACE, name: NAME }),
    manifest(ConfigMap, { name: NAME }, { data: files }),
    ...(bundle
      ? [manifest(ConfigMap, { name: CODE_CONFIG_MAP, annotations }, { data: { [BUNDLE_FILE]: bundle } })]
      : []),
    forwarderDeployment(deployment.region, cluster, choice, digest(JSON.stringify([files, bundle, roleArn]))),
  ];
}

/**
 * The Secret with the forwarder's token. The kubelet updates the mounted file and the forwarder
 * reads it for each batch, so a rotation needs no restart.
 */
export function forwarderSecret(token: string): Draft {
  return manifest(Secret, { name: TOKEN_SECRET }, { data: { token: Buffer.from(token).toString('base64') } });
}

/** `checksum` goes into the pod template, so that a change of code or settings restarts the pod. */
function forwarderDeployment(
  region: string,
  cluster: DeployedCluster,
  choice: ForwarderChoice,
  checksum: string,
): Draft {
  const { image, nodeImage = NODE_IMAGE, webhookUrl, certificate } = choice;
  const labels = { 'app.kubernetes.io/name': NAME };
  const identity = webhookUrl ? undefined : podIdentityOf(cluster);
  const mounts = [
    { name: 'settings', path: '/etc/outrigger', from: { configMap: { name: NAME } } },
    ...(image ? [] : [{ name: 'code', path: '/app', from: { configMap: { name: CODE_CONFIG_MAP } } }]),
    ...(webhookUrl
      ? [{ name: 'token', path: '/var/run/outrigger', from: { secret: { secretName: TOKEN_SECRET } } }]
      : []),
    ...(identity ? [identity.mount] : []),
  ];
  const env = {
    OUTRIGGER_SETTINGS: '/etc/outrigger/settings.json',
    ...(certificate && { NODE_EXTRA_CA_CERTS: '/etc/outrigger/ca.crt' }),
    // The region is that of the queues. Instance metadata is off so that a pod without a role of
    // its own fails, and does not use the node's role.
    ...(!webhookUrl && { AWS_REGION: region, AWS_EC2_METADATA_DISABLED: 'true' }),
    ...identity?.env,
  };
  const probe = (path: string): object => ({ httpGet: { path, port: 'health' }, periodSeconds: 10, timeoutSeconds: 5 });
  const container = {
    name: 'forwarder',
    ...(image ? { image } : { image: nodeImage, command: ['node', `/app/${BUNDLE_FILE}`] }),
    args: [
      `--cluster=${cluster.name}`,
      // The brackets are for an IPv6 address, and the flag accepts them around an IPv4 one too.
      `--health-address=[$(POD_IP)]:${HEALTH_PORT}`,
      ...(webhookUrl ? [`--webhook-url=${webhookUrl}`, '--token-file=/var/run/outrigger/token'] : []),
    ],
    env: [
      { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
      ...Object.entries(env).map(([name, value]) => ({ name, value })),
    ],
    ports: [{ name: 'health', containerPort: HEALTH_PORT }],
    livenessProbe: { ...probe('/healthz'), failureThreshold: 6 },
    readinessProbe: probe('/readyz'),
    resources: { requests: { cpu: '25m', memory: '128Mi' }, limits: { cpu: '1', memory: '512Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: mounts.map(({ name, path }) => ({ name, mountPath: path, readOnly: true })),
  };
  const pod = {
    serviceAccountName: NAME,
    enableServiceLinks: false,
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    securityContext: {
      runAsNonRoot: true,
      // Node's image would run as root. OpenShift assigns a user from the namespace's range, and refuses any other.
      ...(!cluster.openShift && { runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }),
      seccompProfile: { type: 'RuntimeDefault' },
    },
    containers: [container],
    volumes: mounts.map(({ name, from }) => ({ name, ...from })),
  };
  const spec = {
    // The old pod is stopped only once the new one is watching, so no change is missed. While both
    // run they send duplicates, which are harmless.
    strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } },
    selector: { matchLabels: labels },
    template: { metadata: { labels, annotations: { 'outrigger.dev/checksum': checksum } }, spec: pod },
  };
  return manifest(KubeDeployment, { name: NAME, labels }, { spec });
}

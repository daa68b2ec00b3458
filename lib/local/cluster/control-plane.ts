import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromKubeconfig } from '../../kube/auth/credentials.ts';
import { Cluster } from '../../kube/cluster.ts';
import { findProgram } from '../../launcher/programs.mjs';
import { freePort, LOOPBACK } from '../process/ports.ts';
import type { Processes, RunningProcess } from '../process/processes.ts';
import { until } from '../until.ts';
import { EgressGuard } from './egress.ts';
import { type KubeconfigEntry, writeKubeconfig } from './kubeconfig-file.ts';

export interface ControlPlaneOptions {
  name: string;
  /** Where to keep its data, keys and certificates. */
  directory: string;
  logDirectory: string;
  processes: Processes;
  signal?: AbortSignal | undefined;
  /** More flags for kube-apiserver. */
  apiServerFlags?: string[] | undefined;
  /** With `false`, an object stays after its owner has gone, so that a test decides when it is collected. */
  collectsGarbage?: boolean | undefined;
}

export interface ControlPlane {
  admin: KubeconfigEntry;
  egress: EgressGuard;
  etcdUrl: string;
  stopApiServer(): Promise<void>;
  /**
   * Starts the API server again, by default on its first port. On another port, only the returned
   * entry reaches it.
   */
  startApiServer(port?: number): Promise<KubeconfigEntry>;
}

/**
 * The controllers that turn workloads into pods, count quotas and disruption budgets, and carry out
 * deletion. The others need real nodes or a cloud, and `stand-ins/` replaces those that an
 * application waits for.
 */
const CONTROLLERS =
  'namespace,deployment,replicaset,statefulset,daemonset,job,cronjob,serviceaccount,serviceaccount-token,' +
  'clusterrole-aggregation,pvc-protection,pv-protection,resourcequota,disruption,replicationcontroller,ttl-after-finished';

/**
 * Finds the programs, and installs any that are missing. They are looked up one at a time, because
 * two of them come in the same package.
 */
export async function controlPlanePrograms(): Promise<Record<'etcd' | 'apiServer' | 'controllerManager', string>> {
  return {
    apiServer: await findProgram('kube-apiserver'),
    controllerManager: await findProgram('kube-controller-manager'),
    etcd: await findProgram('etcd'),
  };
}

/**
 * Starts a real etcd, kube-apiserver and kube-controller-manager on loopback. They stop with
 * `processes`.
 */
export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { name, directory, logDirectory, processes, signal, apiServerFlags = [], collectsGarbage = true } = options;
  const programs = await controlPlanePrograms();
  const file = (fileName: string): string => join(directory, fileName);
  const start = (program: string, title: string, flags: string[]): RunningProcess =>
    processes.start(program, flags, join(logDirectory, `${name}-${title}.log`), {});

  mkdirSync(directory, { recursive: true, mode: 0o700 });
  const token = randomBytes(24).toString('hex');
  writeFileSync(file('tokens.csv'), `${token},admin,admin,system:masters\n`);
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(file('accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }));

  const [etcdUrl, peerUrl] = [`http://${LOOPBACK}:${await freePort()}`, `http://${LOOPBACK}:${await freePort()}`];
  const etcd = start(programs.etcd, 'etcd', [
    `--data-dir=${file('etcd')}`,
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    '--unsafe-no-fsync',
  ]);

  const egress = processes.use(new EgressGuard(join(logDirectory, `${name}-egress.log`)));
  const egressConfig = await egress.listen(directory);

  const homePort = await freePort();
  let apiServer: RunningProcess | undefined;
  const startApiServer = async (port: number = homePort): Promise<KubeconfigEntry> => {
    const running = start(programs.apiServer, 'kube-apiserver', [
      `--etcd-servers=${etcdUrl}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${port}`,
      '--endpoint-reconciler-type=none',
      `--cert-dir=${directory}`,
      `--token-auth-file=${file('tokens.csv')}`,
      '--authorization-mode=RBAC',
      '--service-account-issuer=https://kubernetes.default.svc',
      `--service-account-key-file=${file('accounts.key')}`,
      `--service-account-signing-key-file=${file('accounts.key')}`,
      '--service-cluster-ip-range=10.96.0.0/16',
      `--egress-selector-config-file=${egressConfig}`,
      '--allow-privileged',
      ...apiServerFlags,
    ]);
    apiServer = running;
    const cluster = { server: `https://${LOOPBACK}:${port}`, 'certificate-authority': file('apiserver.crt') };
    const access = { name, cluster, user: { token } };
    writeKubeconfig(file(`kubeconfig-${port}`), [access]);
    const { connection } = new Cluster(name, fromKubeconfig({ kubeconfig: file(`kubeconfig-${port}`) }));
    const check = (): void => {
      etcd.check();
      running.check();
    };
    const ask = (): Promise<unknown> => connection.send({ path: '/readyz', signal }, (response) => response.toArray());
    await until(`the API server of ${name}`, ask, { timeoutMs: 120_000, signal, check }).finally(() =>
      connection.close(),
    );
    return access;
  };

  const admin = await startApiServer();
  start(programs.controllerManager, 'kube-controller-manager', [
    `--kubeconfig=${file(`kubeconfig-${homePort}`)}`,
    `--service-account-private-key-file=${file('accounts.key')}`,
    `--controllers=${CONTROLLERS}${collectsGarbage ? ',garbagecollector' : ''}`,
    // At the default of 20 requests a second, a few dozen Jobs take longer than all else in a test.
    '--kube-api-qps=500',
    '--kube-api-burst=500',
    '--leader-elect=false',
    '--secure-port=0',
  ]);
  return { admin, egress, etcdUrl, startApiServer, stopApiServer: async () => apiServer?.stop() };
}

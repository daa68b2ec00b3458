// The programs of a Kubernetes control plane, those that render manifests, and where each comes from.
import { join } from 'node:path';
import { findCached, install } from './cache.mjs';
import { downloadArchive, downloadFile, fetchChecksum } from './download.mjs';
import { executables, pathDirectories, SetupError, thisMachine } from './setup.mjs';

/** @import { Tool } from './cache.mjs' */
/** @import { Machine } from './setup.mjs' */
/** @typedef {'etcd' | 'kube-apiserver' | 'kube-controller-manager' | 'kubectl' | 'helm' | 'kustomize'} Program */

const DEFAULT_MINOR = '1.34';
/**
 * The versions that `OUTRIGGER_KUBERNETES` can choose: the default, and the oldest that is supported.
 * @type {Record<string, string>}
 */
const KUBERNETES_RELEASES = { '1.30': 'v1.30.14', [DEFAULT_MINOR]: 'v1.34.3' };
const ETCD_RELEASE = 'v3.6.5';
const HELM_VERSION = '4.2.0';
const KUSTOMIZE_VERSION = '5.8.1';
/** The programs that are published for other systems than Linux too. */
const CLIENTS = ['kubectl', 'helm', 'kustomize'];

const OWN_CLUSTER_ADVICE =
  'To run `outrigger dev` or `outrigger demo` against a cluster of your own, such as kind, ' +
  'add --kubeconfig FILE --context NAME.';
const MANUAL_ADVICE = `Put the program on PATH, or in a folder named by KUBEBUILDER_ASSETS. ${OWN_CLUSTER_ADVICE}`;

/**
 * @param {Machine} machine
 * @returns {string}
 */
function goArch({ arch }) {
  return arch === 'x64' ? 'amd64' : arch;
}

/**
 * @param {string} name
 * @param {Program[]} programs
 * @param {string} minor
 * @returns {Tool}
 */
function kubernetesTool(name, programs, minor) {
  return {
    id: `${name}-${minor}`,
    title: `${programs.join(' and ')} ${minor}`,
    conda: [`${name}=${minor}`],
    programs,
    manualAdvice: MANUAL_ADVICE,
    async download(machine, folder) {
      const base = machine.env.OUTRIGGER_KUBERNETES_MIRROR || 'https://dl.k8s.io/release';
      for (const program of programs) {
        const url = `${base}/${KUBERNETES_RELEASES[minor]}/bin/${machine.platform}/${goArch(machine)}/${program}`;
        const { sha256 } = await fetchChecksum(`${url}.sha256`, () => true);
        await downloadFile(machine, url, sha256, join(folder, 'bin', program));
      }
    },
  };
}

/** @type {Tool} */
const HELM = {
  id: `helm-${HELM_VERSION}`,
  title: `Helm ${HELM_VERSION}`,
  conda: [`kubernetes-helm=${HELM_VERSION}`],
  programs: ['helm'],
  manualAdvice: 'Put helm on PATH, or pipe the output of `helm template` into `outrigger bind -f -`.',
  async download(machine, folder) {
    const base = machine.env.OUTRIGGER_HELM_MIRROR || 'https://get.helm.sh';
    const url = `${base}/helm-v${HELM_VERSION}-${machine.platform}-${goArch(machine)}.tar.gz`;
    const { sha256 } = await fetchChecksum(`${url}.sha256sum`, () => true);
    await downloadArchive(machine, url, sha256, join(folder, 'bin'));
  },
};

/** @type {Tool} */
const KUSTOMIZE = {
  id: `kustomize-${KUSTOMIZE_VERSION}`,
  title: `Kustomize ${KUSTOMIZE_VERSION}`,
  conda: [`kustomize=${KUSTOMIZE_VERSION}`],
  programs: ['kustomize'],
  manualAdvice: 'Put kustomize on PATH, or pipe the output of `kubectl kustomize` into `outrigger bind -f -`.',
  async download(machine, folder) {
    const base =
      machine.env.OUTRIGGER_KUSTOMIZE_MIRROR || 'https://github.com/kubernetes-sigs/kustomize/releases/download';
    const release = `${base}/kustomize/v${KUSTOMIZE_VERSION}`;
    const name = `kustomize_v${KUSTOMIZE_VERSION}_${machine.platform}_${goArch(machine)}.tar.gz`;
    const { sha256 } = await fetchChecksum(`${release}/checksums.txt`, (file) => file === name);
    await downloadArchive(machine, `${release}/${name}`, sha256, join(folder, 'bin'), 0);
  },
};

/** @type {Tool} */
const ETCD = {
  id: 'etcd-3',
  title: 'etcd',
  conda: ['etcd>=3.4.16,<4'],
  programs: ['etcd'],
  manualAdvice: MANUAL_ADVICE,
  async download(machine, folder) {
    const base = machine.env.OUTRIGGER_ETCD_MIRROR || 'https://github.com/etcd-io/etcd/releases/download';
    const name = `etcd-${ETCD_RELEASE}-linux-${goArch(machine)}.tar.gz`;
    const { sha256 } = await fetchChecksum(`${base}/${ETCD_RELEASE}/SHA256SUMS`, (file) => file === name);
    await downloadArchive(machine, `${base}/${ETCD_RELEASE}/${name}`, sha256, join(folder, 'bin'));
  },
};

/**
 * @param {Program} program
 * @param {string} minor
 * @returns {Tool}
 */
function toolOf(program, minor) {
  if (program === 'etcd') return ETCD;
  if (program === 'helm') return HELM;
  if (program === 'kustomize') return KUSTOMIZE;
  if (program === 'kubectl') return kubernetesTool('kubernetes-client', ['kubectl'], DEFAULT_MINOR);
  return kubernetesTool('kubernetes-server', ['kube-apiserver', 'kube-controller-manager'], minor);
}

/**
 * Returns the path of a program. It tries `KUBEBUILDER_ASSETS`, then `PATH`, then the cache, and
 * then installs it. With `OUTRIGGER_KUBERNETES`, the servers come only from the cache, since those
 * elsewhere may be of any version.
 * @param {Program} program
 * @param {Machine} [machine]
 * @returns {Promise<string>}
 */
export async function findProgram(program, machine = thisMachine) {
  const chosen = machine.env.OUTRIGGER_KUBERNETES;
  if (chosen && !Object.hasOwn(KUBERNETES_RELEASES, chosen)) {
    throw new SetupError(`OUTRIGGER_KUBERNETES must be one of: ${Object.keys(KUBERNETES_RELEASES).join(', ')}.`);
  }
  const tool = toolOf(program, chosen || DEFAULT_MINOR);
  const own =
    chosen && program.startsWith('kube-') ? [] : [machine.env.KUBEBUILDER_ASSETS, ...pathDirectories(machine)];
  const directories = [...own, findCached(machine, tool)];
  const [found] = executables(program, directories.filter((directory) => directory !== undefined).filter(Boolean));
  if (found) return found;
  if (machine.platform !== 'linux' && !CLIENTS.includes(program)) {
    const system = machine.platform === 'darwin' ? 'macOS' : machine.platform;
    throw new SetupError(
      `${program} was not found, and Kubernetes publishes no control plane for ${system}. ${OWN_CLUSTER_ADVICE}`,
    );
  }
  return join(await install(machine, tool), program);
}

// Finds, merges and checks kubeconfig files by kubectl's rules, and reduces them to one context.

import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { ConfigError, messageOf } from '../../api/errors.ts';
import { readDocuments } from '../yaml/read.ts';
import type { PluginCredentials } from './plugins.ts';
import { NO_PLUGINS, needsPlugin, POD_ACCOUNT, podContext, staticCredentials } from './static-credentials.ts';
import type { CredentialSource, KubeconfigChoice, SingleContext } from './types.ts';

/** The fields of a cluster or a user that name a file, relative to the kubeconfig's own folder. */
const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

type Fields = Record<string, unknown>;
type Entry<Field extends string> = { name?: string } & { [F in Field]?: Fields };

interface KubeconfigFile {
  'current-context'?: string;
  contexts?: Entry<'context'>[];
  clusters?: Entry<'cluster'>[];
  users?: Entry<'user'>[];
}

/** Reads the files again on each call, so that rotated credentials are picked up. */
export function kubeconfigSource(choice: KubeconfigChoice): CredentialSource {
  let plugins: PluginCredentials | undefined;
  return async () => {
    const config = isInPod(choice) ? podContext() : selectContext(choice);
    if (!needsPlugin(config)) return staticCredentials(config);
    plugins ??= new (await import('./plugins.ts')).PluginCredentials();
    return plugins.of(config);
  };
}

/** Picks one context by `kubectl`'s rules: of several files, the first to define a name wins. */
export function selectContext(choice: KubeconfigChoice): SingleContext {
  const paths = kubeconfigPaths(choice);
  if (paths.length === 0) throw new ConfigError('There is no kubeconfig. Pass --kubeconfig FILE, or set KUBECONFIG.');
  return findContext(paths.map(readKubeconfig), choice.context, paths.join(', '), '--context');
}

/** The names of all contexts. Without a kubeconfig there are none. */
export function readContextNames(choice: KubeconfigChoice): string[] {
  const contexts = kubeconfigPaths(choice).flatMap((path) => readKubeconfig(path).contexts ?? []);
  return contexts.flatMap(({ name }) => name ?? []);
}

/**
 * Picks one context from a kubeconfig that is stored outside the file system, such as in a secret.
 * It is refused if it refers to a file or a program, since a function has neither.
 */
export function selfContainedContext(text: string, context: string | undefined, where: string): SingleContext {
  const config = findContext([parseKubeconfig(text, where)], context, where, 'the context field of its access');
  const fields = { ...config.clusters[0].cluster, ...config.users[0].user };
  const path = PATH_FIELDS.find((field) => fields[field]);
  if (path) {
    throw new ConfigError(
      `${where} names a file in ${path}, which a function does not have. ` +
        'Store the output of: kubectl config view --minify --flatten',
    );
  }
  if (needsPlugin(config)) throw new ConfigError(`${where} ${NO_PLUGINS}`);
  return config;
}

/** In error messages, `where` names the kubeconfig and `option` says how to choose another context. */
function findContext(
  files: KubeconfigFile[],
  wanted: string | undefined,
  where: string,
  option: string,
): SingleContext {
  const name = wanted ?? files.find((file) => file['current-context'])?.['current-context'];
  const contexts = files.flatMap((file) => file.contexts ?? []);
  const context = contexts.find((entry) => entry.name === name)?.context;
  if (!name || !context) {
    const known = contexts.map((entry) => entry.name).join(', ') || 'none';
    throw new ConfigError(
      `${where} has no ${name ? `context "${name}"` : 'current context'}. Choose one with ${option}. It has: ${known}.`,
    );
  }
  const cluster = files.flatMap((file) => file.clusters ?? []).find((entry) => entry.name === context.cluster)?.cluster;
  if (!cluster || !/^https?:\/\//.test(String(cluster.server)) || !URL.canParse(String(cluster.server))) {
    throw new ConfigError(
      `${where}: cluster "${context.cluster}" of context "${name}" needs a server like https://host:6443.`,
    );
  }
  const user = files.flatMap((file) => file.users ?? []).find((entry) => entry.name === context.user);
  if (context.user && !user) {
    throw new ConfigError(`${where}: context "${name}" names the user "${context.user}". Add it under users.`);
  }
  return {
    'current-context': name,
    contexts: [
      {
        name,
        context: {
          cluster: name,
          user: name,
          ...(typeof context.namespace === 'string' && { namespace: context.namespace }),
        },
      },
    ],
    clusters: [{ name, cluster }],
    users: [{ name, user: user?.user ?? {} }],
  };
}

/**
 * The namespace that kubectl would use without `-n`: the context's own, or else the pod's, or
 * `default`.
 */
export function readDefaultNamespace(choice: KubeconfigChoice): string {
  if (!isInPod(choice)) return selectContext(choice).contexts[0].context.namespace || 'default';
  return readFileSync(`${POD_ACCOUNT}/namespace`, 'utf8').trim();
}

function isInPod(choice: KubeconfigChoice): boolean {
  return kubeconfigPaths(choice).length === 0 && Boolean(process.env.KUBERNETES_SERVICE_HOST);
}

function kubeconfigPaths({ kubeconfig }: KubeconfigChoice): string[] {
  if (kubeconfig) return [kubeconfig];
  const listed = process.env.KUBECONFIG ? process.env.KUBECONFIG.split(delimiter) : [join(homedir(), '.kube/config')];
  return listed.filter((path) => existsSync(path));
}

function readKubeconfig(path: string): KubeconfigFile {
  let content: Buffer;
  try {
    content = readFileSync(path);
  } catch (error) {
    throw new ConfigError(`Cannot read the kubeconfig ${path}: ${messageOf(error)}`);
  }
  const file = parseKubeconfig(content, path);
  const clusters = (file.clusters ?? []).map(({ cluster }) => cluster);
  const users = (file.users ?? []).map(({ user }) => user);
  for (const fields of [...clusters, ...users]) {
    for (const field of PATH_FIELDS) {
      if (fields?.[field]) fields[field] = resolve(dirname(path), String(fields[field]));
    }
  }
  for (const exec of users.map((user) => user?.exec as Fields | undefined)) {
    // A command without a slash is looked for on PATH. One with a slash is a path like the others.
    if (typeof exec?.command === 'string' && /[/\\]/.test(exec.command))
      exec.command = resolve(dirname(path), exec.command);
  }
  return file;
}

function parseKubeconfig(content: string | Buffer, path: string): KubeconfigFile {
  const [first] = readDocuments(path, content);
  const file = (first?.value ?? {}) as KubeconfigFile;
  const lists = [file.contexts, file.clusters, file.users];
  if (typeof file !== 'object' || lists.some((list) => list && !(Array.isArray(list) && list.every(Boolean)))) {
    throw new ConfigError(`${path} is not a kubeconfig: it needs lists of clusters, contexts and users.`);
  }
  return file;
}

// A Helm chart, fetched once and then rendered as often as needed.
import { existsSync, globSync, mkdtempDisposableSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parseTar } from 'nanotar';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { compareText, listFirstFew } from '../../../api/values/text.ts';
import { decodeText } from '../../../files/decode.ts';
import { readFiles } from '../../../input/files.ts';
import { readDocuments, type Warn } from '../../../kube/yaml/read.ts';
import { runRenderer } from './programs.ts';

export interface ChartOptions {
  chart: string;
  version?: string;
  repo?: string;
  plainHttp?: boolean;
  values?: string[];
  set?: string[];
  setString?: string[];
  releaseName?: string;
  kubeVersion?: string;
  apiVersions?: string[];
}

export interface OpenChart extends Disposable {
  /** Its name and version, such as `shop-1.2.0`. */
  title: string;
  /** `moreValues` are files that come after those of `--values`. */
  render(moreValues: readonly string[]): Promise<Buffer>;
}

/** Helm refuses a chart that unpacks to more. */
const MAX_CHART_BYTES = 100 * 1024 * 1024;
const ACTION = /\{\{(?!-?\s*\/\*).*?\}\}/gs;
const STRING = /"(?:[^"\\]|\\.)*"|`[^`]*`/g;

/** `namespace` is the release's. */
export async function openChart(
  options: ChartOptions,
  release: string,
  namespace: string,
  warn: Warn,
): Promise<OpenChart> {
  using cleanup = new DisposableStack();
  const scratch = cleanup.use(mkdtempDisposableSync(join(tmpdir(), 'outrigger-bind-'))).path;
  const path = await fetchChart(options, scratch);
  const [{ value } = { value: {} }] = readDocuments(
    'Chart.yaml',
    await runRenderer('helm', ['show', 'chart', path], () => {}),
  );
  const { name, version } = value as { name: string; version: string };
  if (options.version && !path.startsWith(scratch) && options.version !== String(version)) {
    throw new ConfigError(
      `${options.chart} has the version ${version}. Leave out --version, which chooses among remote charts.`,
    );
  }
  const lookingUp = templatesThatLookUp(path);
  if (lookingUp.length > 0) {
    warn(
      `${listFirstFew(lookingUp, 1)}: lookup finds nothing here, since no cluster is asked. ` +
        'Give what it would look for in the values.',
    );
  }

  // Each file is copied, because a pipe can be read only once, and Helm splits a path at its commas.
  const copies = new Map<string, string>();
  const copyOf = async (file: string): Promise<string> => {
    if (!copies.has(file)) {
      if (statSync(file, { throwIfNoEntry: false })?.isDirectory())
        throw new ConfigError(`${file} is a folder. Name a file of values.`);
      const [input] = await readFiles([file], { warn });
      const copy = join(scratch, `values-${copies.size}.yaml`);
      writeFileSync(copy, decodeText(input?.content ?? Buffer.alloc(0)));
      copies.set(file, copy);
    }
    return copies.get(file) as string;
  };
  const withUsersNames = (text: string): string =>
    [...copies].reduce((named, [file, copy]) => named.replaceAll(copy, () => file), text);

  const render = async (moreValues: readonly string[]): Promise<Buffer> => {
    const files: string[] = [];
    for (const file of [...(options.values ?? []), ...moreValues]) files.push(await copyOf(file));
    const args = [
      ...['template', '--include-crds', '--skip-tests', `--namespace=${namespace}`],
      ...flags({ values: files, set: options.set, 'set-string': options.setString }),
      ...flags({ 'kube-version': options.kubeVersion, 'api-versions': options.apiVersions }),
      ...['--', release, path],
    ];
    return runRenderer('helm', args, warn).catch((error: unknown) => {
      throw error instanceof ConfigError ? new ConfigError(withUsersNames(messageOf(error))) : error;
    });
  };
  const kept = cleanup.move();
  return { title: `${name}-${version}`, render, [Symbol.dispose]: () => kept.dispose() };
}

function flags(values: Record<string, string | readonly string[] | undefined>): string[] {
  return Object.entries(values).flatMap(([name, value = []]) => [value].flat().map((each) => `--${name}=${each}`));
}

/** The path of the chart's folder or archive. As in Helm, a path that exists is not looked for in a repository. */
async function fetchChart({ chart, version, repo, plainHttp }: ChartOptions, scratch: string): Promise<string> {
  if (!repo && existsSync(chart)) return resolve(chart);
  if (!repo && !/^(\w+:\/\/|[^./][^/]*\/[^/]+$)/.test(chart)) {
    throw new ConfigError(`${chart} does not exist. Check the path, or name the chart's repository with --repo.`);
  }
  const args = [...flags({ destination: scratch, version, repo }), ...(plainHttp ? ['--plain-http'] : [])];
  await runRenderer('helm', ['pull', ...args, '--', chart], () => {});
  const [archive] = globSync('*', { cwd: scratch });
  return join(scratch, archive ?? '');
}

/** The templates that call `lookup`, those of subcharts included. */
function templatesThatLookUp(path: string): string[] {
  const isRelevant = (name: string): boolean => /(^|\/)templates\/|(^|\/)charts\/[^/]+\.tgz$/.test(name);
  const inFile = (name: string, content: Uint8Array): string[] => {
    if (name.endsWith('.tgz')) return inArchive(content).map((inner) => `${name}: ${inner}`);
    const actions = Buffer.from(content).toString().match(ACTION) ?? [];
    return actions.some((action) => /(?<![\w.$])lookup\s/.test(action.replace(STRING, '""'))) ? [name] : [];
  };
  const inArchive = (archive: Uint8Array): string[] =>
    parseTar(gunzipSync(archive, { maxOutputLength: MAX_CHART_BYTES })).flatMap(({ name, data }) =>
      data && isRelevant(name) ? inFile(name, data) : [],
    );
  if (!statSync(path).isDirectory()) return inArchive(readFileSync(path));
  return globSync('{templates,charts}/**/*', { cwd: path })
    .filter((name) => isRelevant(name) && statSync(join(path, name)).isFile())
    .sort(compareText)
    .flatMap((name) => inFile(join(basename(path), name), readFileSync(join(path, name))));
}

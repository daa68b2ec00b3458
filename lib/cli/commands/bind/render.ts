// From what the flags name to checked manifests: once for all clusters, and once for each variant.
import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigError } from '../../../api/errors.ts';
import { toJson } from '../../../api/values/json.ts';
import { checkPackedRoom } from '../../../apply/status/stored.ts';
import { type InputFile, readFiles } from '../../../input/files.ts';
import { objectsIn } from '../../../input/objects.ts';
import type { Warn } from '../../../kube/yaml/read.ts';
import { CONTENT_BYTE_LIMIT, CONTENT_OBJECT_LIMIT } from '../../../reconcilers/bundle/resource.ts';
import { checkManifests, type ValidManifest } from '../../input/manifests.ts';
import { type ChartOptions, openChart } from './chart.ts';
import { runRenderer } from './programs.ts';
import { refuseRandomFields } from './random.ts';
import { type ChartVariant, type ClusterValues, variantsOf } from './selectors.ts';

export interface RenderOptions extends Partial<ChartOptions> {
  filename?: string[];
  recursive?: boolean;
  kustomize?: string;
  valuesFor?: ClusterValues[];
  allowRandom?: boolean;
}

export interface Rendering {
  /** The chart's name and version, if it came from one. */
  source?: string;
  /** The first is for the clusters that no other matches. */
  variants: (ChartVariant & { manifests: ValidManifest[] })[];
}

export const SPLIT_ADVICE = 'Split it into several bindings.';

/** `namespace` is that of the objects which name none, if it is known. */
export async function render(
  name: string,
  options: RenderOptions,
  namespace: string | undefined,
  warn: Warn,
): Promise<Rendering> {
  const { filename, recursive, kustomize, chart, releaseName = name, valuesFor = [], allowRandom } = options;
  const read = (files: InputFile[]): ValidManifest[] => readManifestsIn(files, namespace ?? '', warn);
  if (filename) {
    const files = await readFiles(filename, { recursive, warn, limit: { bytes: CONTENT_BYTE_LIMIT, text: '50 MB' } });
    return { variants: [{ files: [], manifests: read(files) }] };
  }

  const variants = [{ files: [] }, ...variantsOf(valuesFor)];
  using opened =
    chart === undefined ? undefined : await openChart({ ...options, chart }, releaseName, namespace ?? 'default', warn);
  const renderOnce = async ({ files }: ChartVariant): Promise<InputFile> =>
    opened
      ? {
          name: `the chart's output${files.length > 0 ? ` with ${files.join(' and ')}` : ''}`,
          content: await opened.render(files),
        }
      : { name: "kustomize's output", content: await runRenderer('kustomize', ['build', '--', kustomize ?? ''], warn) };

  const rendered = [];
  for (const variant of variants) {
    const output = await renderOnce(variant);
    rendered.push({ variant, output, at: Date.now(), manifests: read([output]) });
  }
  for (const { variant, output, at, manifests } of allowRandom ? [] : rendered) {
    // A template may print the time in whole seconds, so the second render comes in a later one.
    if (opened) await sleep(Math.max(Math.ceil(at / 1000) * 1000 - Date.now(), 0));
    const again = await renderOnce(variant);
    if (!again.content.equals(output.content)) refuseRandomFields(manifests, read([again]));
  }
  return { source: opened?.title, variants: rendered.map(({ variant, manifests }) => ({ ...variant, manifests })) };
}

/** Leaves out the hooks that never run, such as tests, and stops reading once a limit is passed. */
function readManifestsIn(files: readonly InputFile[], namespace: string, warn: Warn): ValidManifest[] {
  let [count, bytes] = [0, 0];
  const checked = checkManifests(objectsIn(files, warn), namespace, (_, draft, where) => {
    bytes += Buffer.byteLength(toJson(draft ?? {})) + 1;
    if (++count <= CONTENT_OBJECT_LIMIT && bytes <= CONTENT_BYTE_LIMIT) return;
    const limit = count > CONTENT_OBJECT_LIMIT ? '5,000 objects' : '50 MB';
    throw new ConfigError(
      `${where}: by here there are over ${limit}, which is the most that a binding holds. ${SPLIT_ADVICE}`,
    );
  });
  const manifests = checked.map(({ value }) => value).filter(({ hook }) => hook?.triggers.length !== 0);
  if (manifests.length === 0)
    throw new ConfigError('There are only hooks that never run, such as tests. Check the input.');
  checkPackedRoom(
    0,
    manifests.map(({ identifier }) => identifier),
  );
  return manifests;
}

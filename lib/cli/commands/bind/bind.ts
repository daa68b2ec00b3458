// `outrigger bind`: from files, a kustomization or a chart to a binding and its Bundles.
//
// `owner.ts` drafts the binding from the flags. `render.ts` produces the manifests, through `chart.ts`
// and `programs.ts`, for each variant of `selectors.ts`, and has `random.ts` compare two renders.
// `pack.ts` makes the Bundles. All rendering happens here and none in a function, so what is printed
// is what every cluster gets.
import { ConfigError } from '../../../api/errors.ts';
import type { Draft } from '../../../api/object.ts';
import { toJson } from '../../../api/values/json.ts';
import { listFirstFew } from '../../../api/values/text.ts';
import { describeIdentifier } from '../../../apply/manifests/identity.ts';
import { writeDocument } from '../../../kube/yaml/write.ts';
import { CONTENT_BYTE_LIMIT } from '../../../reconcilers/bundle/resource.ts';
import { UsageError, userDirectory } from '../../arguments.ts';
import { warn as printWarning } from '../../input/objects.ts';
import { draftOwner, type OwnerOptions, templateFieldOf, withContent, withTemplateField } from './owner.ts';
import { hasValues, pack } from './pack.ts';
import { type RenderOptions, render, SPLIT_ADVICE } from './render.ts';

type BindOptions = OwnerOptions & RenderOptions & { json?: boolean };

const CHART_OPTIONS = [
  ...['version', 'repo', 'plainHttp', 'values', 'valuesFor', 'set', 'setString'],
  ...['releaseName', 'kubeVersion', 'apiVersions'],
] as (keyof BindOptions)[];

export async function bind(name: string, options: BindOptions): Promise<void> {
  checkUsage(options);
  process.chdir(userDirectory());
  // Every variant, and every second render, would repeat the warnings of the first.
  const warned = new Set<string>();
  const warn = (message: string): void => void (warned.has(message) || (warned.add(message) && printWarning(message)));

  let owner = await draftOwner(name, options, warn);
  const { namespace } = owner.metadata;
  const target = (templateFieldOf(owner, 'targetNamespace') as string | undefined) ?? namespace;
  const { source, variants } = await render(name, options, target, warn);
  const all = variants.flatMap(({ manifests }) => manifests);
  if (source && !target && all.some(({ identifier }) => identifier.namespace === 'default')) {
    // The objects that name no namespace must not end up in another than the rest of their chart.
    warn('The chart goes to the namespace "default". Choose another with --target-namespace.');
    owner = withTemplateField(owner, 'targetNamespace', 'default');
  }

  const serviceAccount = templateFieldOf(owner, 'serviceAccountName') as string | undefined;
  const secretKey = process.env.OUTRIGGER_SECRET_KEY;
  const packed = variants.map(({ manifests, files, ...match }) => ({
    match,
    ...pack(manifests, { name, namespace, serviceAccount, secretKey }),
  }));
  const bundles = distinct(packed.flatMap((each) => each.bundles));
  if (bundles.reduce((sum, { spec }) => sum + spec.size, 0) > CONTENT_BYTE_LIMIT)
    throw new ConfigError(
      `With its variants it takes over 50 MB, which is the most that a binding holds. ${SPLIT_ADVICE}`,
    );
  const contents = packed.map(({ match, bundles }) => ({
    ...match,
    bundles: bundles.map(({ metadata }) => metadata.name),
  }));

  const secrets = [...new Set(all.filter(hasValues).map(({ identifier }) => describeIdentifier(identifier)))];
  if (secrets.length > 0) warn(secretsWarning(secrets, Boolean(secretKey)));
  // The owner comes first. An unused Bundle that it takes up again is then either seen to be in use,
  // or is collected before kubectl reaches it, and so created again.
  const objects = [
    withContent(owner, contents, source),
    ...distinct(packed.flatMap((each) => each.secrets)),
    ...bundles,
  ];
  process.stdout.write(
    options.json
      ? `${toJson({ apiVersion: 'v1', kind: 'List', items: objects }, 2)}\n`
      : objects.map((object) => `---\n${writeDocument(object)}`).join(''),
  );
}

function checkUsage(options: BindOptions): void {
  const { filename, kustomize, chart, from, values = [], valuesFor = [], kind } = options;
  if ([filename, kustomize, chart].filter((each) => each !== undefined).length !== 1)
    throw new UsageError('Say what to deliver with one of -f, -k and --chart.');
  const misplaced = chart === undefined && CHART_OPTIONS.find((option) => options[option] !== undefined);
  if (misplaced) throw new UsageError(`--${misplaced.replace(/[A-Z]/g, '-$&').toLowerCase()} needs --chart.`);
  if (valuesFor.length > 0 && kind !== 'ResourceBinding')
    throw new UsageError(`A ${kind} has one cluster. Use --values.`);
  const paths = [...(filename ?? []), from, ...values, ...valuesFor.map(({ file }) => file)];
  if (paths.filter((path) => path === '-').length > 1) throw new UsageError('Standard input can be read only once.');
}

function distinct<Named extends Draft<unknown>>(objects: readonly Named[]): Named[] {
  return [...new Map(objects.map((object) => [object.metadata.name, object])).values()];
}

function secretsWarning(titles: readonly string[], hasKey: boolean): string {
  const advice = hasKey
    ? ''
    : ' Set OUTRIGGER_SECRET_KEY, so that nobody can test guesses at them against their names.';
  return (
    `the output holds the values of ${listFirstFew(titles)}, as Secrets for the hub. ` +
    `Keep it out of Git and of logs.${advice}`
  );
}

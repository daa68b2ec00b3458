// Builds the ResourceBinding, Work or Component that refers to the Bundles: from `--from`, with the
// flags laid over it.
import { ConfigError } from '../../../api/errors.ts';
import type { Draft, Metadata } from '../../../api/object.ts';
import type { Resource } from '../../../api/resource.ts';
import { isJsonObject, type JsonObject } from '../../../api/values/json.ts';
import type { LabelSelector } from '../../../api/values/labels.ts';
import { withoutServerFields } from '../../../apply/manifests/server-fields.ts';
import { type Path, valueAt, withValue } from '../../../apply/paths.ts';
import { readFiles } from '../../../input/files.ts';
import { readDocuments, type Warn } from '../../../kube/yaml/read.ts';
import { Component } from '../../../reconcilers/component/resource.ts';
import { ResourceBinding } from '../../../reconcilers/resource-binding/resource.ts';
import { SOURCE_ANNOTATION } from '../../../reconcilers/resource-binding/revisions/record.ts';
import { Work } from '../../../reconcilers/work/resource.ts';
import { UsageError } from '../../arguments.ts';
import { parseSpec } from '../../input/spec.ts';
import type { ClusterMatch } from './selectors.ts';

const RESOURCES = { ResourceBinding, Work, Component } as Record<OwnerOptions['kind'], Resource>;

export interface OwnerOptions {
  kind: 'ResourceBinding' | 'Work' | 'Component';
  from?: string;
  namespace?: string;
  clusters?: string[];
  selector?: LabelSelector;
  targetNamespace?: string;
  createNamespace?: boolean;
  maxUnavailable?: number | string;
  serviceAccount?: string;
}

export type OwnerDraft = Draft<{ apiVersion: string; kind: string; spec: JsonObject }>;

/** The owner without its content. It is checked before anything is rendered. */
export async function draftOwner(name: string, options: OwnerOptions, warn: Warn): Promise<OwnerDraft> {
  const { kind, from, clusters, selector, maxUnavailable, targetNamespace, createNamespace, serviceAccount } = options;
  const base = from === undefined ? {} : await readBase(from, kind, warn);
  const { namespace, labels, annotations } = (base.metadata ?? {}) as Metadata;
  const metadata = { name, namespace: options.namespace ?? namespace, labels, annotations };
  let owner: OwnerDraft = {
    apiVersion: RESOURCES[kind].apiVersion,
    kind,
    metadata,
    spec: (base.spec ?? {}) as JsonObject,
  };
  const set = (path: Path, value: unknown): void => {
    owner = withValue(owner, ['spec', ...path], value);
  };

  if (kind !== 'ResourceBinding') {
    if (selector || maxUnavailable || (clusters?.length ?? 0) > 1)
      throw new UsageError(
        `A ${kind} has one cluster. Name it with --clusters, and leave out --selector and --max-unavailable.`,
      );
    if (clusters) set(['cluster'], clusters[0]);
  } else {
    if (clusters || selector) {
      set(['clusters'], clusters);
      set(['clusterSelector'], selector);
    }
    if (!owner.spec.clusters && !owner.spec.clusterSelector)
      throw new UsageError('Choose the clusters with --clusters or --selector, or in the file of --from.');
    if (maxUnavailable) set(['rollout', 'maxUnavailable'], maxUnavailable);
  }
  for (const [field, value] of Object.entries({ serviceAccountName: serviceAccount, targetNamespace, createNamespace }))
    if (value !== undefined) owner = withTemplateField(owner, field, value);
  if ((templateFieldOf(owner, 'manifests') as unknown[] | undefined)?.length)
    warn(`${from}: its manifests are left out.`);
  // The empty list is printed, so that it replaces the manifests of a binding that had them inline.
  owner = withTemplateField(owner, 'manifests', []);
  checkSpec(owner, from ?? 'The flags');
  return owner;
}

export function templateFieldOf(owner: OwnerDraft, field: string): unknown {
  return valueAt(owner, templatePathOf(owner, field));
}

export function withTemplateField(owner: OwnerDraft, field: string, value: unknown): OwnerDraft {
  return withValue(owner, templatePathOf(owner, field), value);
}

/** The first variant is the template's. The Bundles of an earlier `bind`, in the file of `--from`, are dropped. */
export function withContent(
  owner: OwnerDraft,
  [common, ...variants]: readonly (ClusterMatch & { bundles: string[] })[],
  source: string | undefined,
): OwnerDraft {
  const written = (owner.spec.overrides ?? []) as JsonObject[];
  const overrides = [...variants, ...written.filter(({ patches }) => patches).map(({ bundles, ...rest }) => rest)];
  const filled = withValue(
    withTemplateField(owner, 'bundles', common?.bundles),
    ['spec', 'overrides'],
    overrides.length > 0 ? overrides : undefined,
  );
  checkSpec(filled, 'The result');
  return withValue(filled, ['metadata', 'annotations', SOURCE_ANNOTATION], source);
}

function templatePathOf({ kind }: OwnerDraft, field: string): Path {
  return kind === 'ResourceBinding' ? ['spec', 'template', field] : ['spec', field];
}

async function readBase(path: string, kind: string, warn: Warn): Promise<JsonObject> {
  const files = await readFiles([path], { warn });
  const documents = files.flatMap(({ name, content }) => [...readDocuments(name, content, warn)]);
  const [found, another] = documents
    .map(({ value }) => value)
    .filter(isJsonObject)
    .filter((each) => each.kind === kind);
  if (!found || another) throw new ConfigError(`${path} must hold one ${kind}, with its apiVersion, kind and spec.`);
  if (!isJsonObject(found.spec)) throw new ConfigError(`${path}: the ${kind} has no spec. Check its indentation.`);
  return withoutServerFields(found, { group: 'outrigger.dev', version: '', kind, namespace: '', name: '' });
}

function checkSpec({ kind, spec }: OwnerDraft, origin: string): void {
  parseSpec(RESOURCES[kind as OwnerOptions['kind']], spec, origin);
}

// The fields that a Work sets when it creates an object, and leaves to others from then on. They
// are those listed under `spec.ignore`, and placeholders: values that a manifest leaves blank for a
// controller to fill in, such as a webhook's `caBundle`.
import type { Draft, Live } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import type { ApplyPolicy } from '../context.ts';
import { groupKindOf, type Identifier, isSecret } from '../manifests/identity.ts';
import { correspondingPath, type Path, pathOf, pointerOf, valueAt, withValue } from '../paths.ts';
import { MANUAL_TOOLS, ownersOf } from './managed-fields.ts';

/** These name the object, so they cannot be ignored. */
const IDENTITY_FIELDS = /^\/(apiVersion|kind|metadata(\/name|\/namespace)?)$/;

/**
 * The paths that `spec.ignore` lists for this object. A Secret's `stringData` is stored in its
 * `data`.
 */
export function ignoredPathsOf(rules: ApplyPolicy['ignore'], { kind, namespace, name }: Identifier): Path[] {
  return rules
    .filter((rule) => rule.kind === kind && (rule.name ?? name) === name && (rule.namespace ?? namespace) === namespace)
    .flatMap(({ paths }) => paths.filter((pointer) => !IDENTITY_FIELDS.test(pointer)))
    .map((pointer) => pathOf(kind === 'Secret' ? pointer.replace(/^\/stringData(?=\/|$)/, '/data') : pointer));
}

/**
 * The manifest, adjusted so that applying it leaves the ignored paths as they are. An ignored field
 * is normally left out. It gets the live value instead if leaving it out would reset it: when we
 * own it, or it is part of a list or an atomic value that we send. An index in a path counts in the
 * live list, as it does in status.
 */
export function preserveIgnored(draft: Draft, live: Live, ignored: readonly Path[], manager: string): Draft {
  return ignored.reduce((spared, path) => {
    const place = correspondingPath(path, live, spared);
    if (!place) return spared;
    // An item that the live list lacks is about to be created, and needs all its fields.
    const item = place.slice(0, -1).findLastIndex((step) => typeof step === 'number');
    if (item >= 0 && valueAt(live, path.slice(0, item + 1)) === undefined) return spared;
    const owners = ownersOf(live, path);
    const ours = owners.some((owner) => owner.manager === manager);
    const parent = valueAt(spared, place.slice(0, -1));
    const needed = ours || (parent !== undefined && (!isJsonObject(parent) || owners.some(({ atomic }) => atomic)));
    return withValue(spared, place, needed ? valueAt(live, path) : undefined);
  }, draft);
}

/**
 * Field managers that write what a person or another manifest says, and never fill in a
 * placeholder. The name of a generic client, such as `curl`, stands for the person using it.
 */
const DEPLOYMENT_TOOLS =
  /^(argocd-.*|(kustomize|helm)-controller|terraform.*|hashicorp|pulumi.*|oc|k9s|mozilla|node-fetch|headlamp|dashboard|curl|openapi-generator|unknown)$/i;

/** In these kinds an empty value is deliberate: it grants no rights, or allows no traffic. */
const POLICY_KINDS = /\.rbac\.authorization\.k8s\.io$|NetworkPolicy\./;

/**
 * The paths in the live object that are blank in the manifest, and that another manager has filled
 * in.
 *
 * `spared` are the pointers that earlier writes left alone. They stay spared even if
 * `managedFields` no longer shows who filled them in: a takeover removes kubectl's entries, and a
 * list that we had to send whole counts as ours.
 */
export function filledPlaceholders(
  identifier: Identifier,
  draft: Draft,
  live: Live,
  manager: string,
  spared: readonly string[],
): Path[] {
  if (POLICY_KINDS.test(groupKindOf(identifier))) return [];
  return blanksIn(draft, []).flatMap((blank) => {
    const place = correspondingPath(blank, draft, live);
    if (!place || isPlaceholder(valueAt(live, place) ?? null)) return [];
    const managers = ownersOf(live, place).map((owner) => owner.manager);
    if (managers.length === 0 || managers.includes(manager)) return spared.includes(pointerOf(place)) ? [place] : [];
    // People fill in credentials by hand. Any other edit by hand is drift.
    const isCredential = place.at(-1) === 'caBundle' || (isSecret(identifier) && place[0] === 'data');
    return isCredential || managers.some((each) => !MANUAL_TOOLS.test(each) && !DEPLOYMENT_TOOLS.test(each))
      ? [place]
      : [];
  });
}

/**
 * The blank strings of a manifest that have a value in the object just created from it, which
 * admission must have put there.
 */
export function filledAtCreation(draft: Draft, created: Live): Path[] {
  return blanksIn(draft, []).flatMap((blank) => {
    const place = correspondingPath(blank, draft, created);
    const isFilled =
      place && typeof valueAt(draft, blank) === 'string' && !isPlaceholder(valueAt(created, place) ?? null);
    return isFilled ? [place] : [];
  });
}

/**
 * The paths of the manifest's placeholders. An empty selector is not one, since it selects
 * everything, and neither is an empty item in a list.
 */
function blanksIn(value: unknown, path: Path): Path[] {
  const field = path.at(-1);
  if (isPlaceholder(value)) return typeof field === 'string' && !/selector$/i.test(field) ? [path] : [];
  if (Array.isArray(value)) return value.flatMap((item, index) => blanksIn(item, [...path, index]));
  return isJsonObject(value) ? Object.entries(value).flatMap(([name, each]) => blanksIn(each, [...path, name])) : [];
}

/**
 * Whether a value is empty or only white space, even in base64. Generated CRDs carry `Cg==`, a line
 * break, where a value is required.
 */
function isPlaceholder(value: unknown): boolean {
  if (typeof value === 'string') return /^(\s*|Cg==|DQo=|IA==|ICA=|IAo=|Cgo=)$/.test(value);
  return value === null || (typeof value === 'object' && Object.keys(value).length === 0);
}

// A manifest often leaves a value blank for a controller to fill in, such as a webhook's `caBundle`.
import type { Draft, Live } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import { groupKindOf, type Identifier, isSecret } from '../manifests/identity.ts';
import { correspondingPath, type Path, pointerOf, valueAt } from '../paths.ts';
import { MANUAL_TOOLS, ownersOf } from './field-owners.ts';

/** They write what a person or another manifest says, and fill nothing in. A client's name stands for its user. */
const AUTHORS =
  /^(argocd-.*|(kustomize|helm)-controller|terraform.*|hashicorp|pulumi.*|oc|k9s|mozilla|node-fetch|headlamp|dashboard|curl|openapi-generator|unknown)$/i;

/** In these, empty is a decision: no rights, or no traffic. */
const POLICIES = /\.rbac\.authorization\.k8s\.io$|NetworkPolicy\./;

/**
 * The places in the live object that are blank in the manifest, and that another manager has filled in. `spared` are
 * those that were left alone before. Their manager may be forgotten: a takeover ends kubectl's claims, and a list that
 * we had to send whole counts as ours.
 */
export function filledPlaceholders(
  identifier: Identifier,
  draft: Draft,
  live: Live,
  manager: string,
  spared: readonly string[],
): Path[] {
  if (POLICIES.test(groupKindOf(identifier))) return [];
  return blanksIn(draft, []).flatMap((blank) => {
    const place = correspondingPath(blank, draft, live);
    if (!place || isPlaceholder(valueAt(live, place) ?? null)) return [];
    const managers = ownersOf(live, place).map((owner) => owner.manager);
    if (managers.length === 0 || managers.includes(manager)) return spared.includes(pointerOf(place)) ? [place] : [];
    // People fill in credentials by hand. Any other edit by hand is drift.
    const isCredential = place.at(-1) === 'caBundle' || (isSecret(identifier) && place[0] === 'data');
    return isCredential || managers.some((each) => !MANUAL_TOOLS.test(each) && !AUTHORS.test(each)) ? [place] : [];
  });
}

/** The blank strings of a manifest that have a value in the object just created from it. Admission put it there. */
export function filledAtCreation(draft: Draft, created: Live): Path[] {
  return blanksIn(draft, []).flatMap((blank) => {
    const place = correspondingPath(blank, draft, created);
    const isFilled =
      place && typeof valueAt(draft, blank) === 'string' && !isPlaceholder(valueAt(created, place) ?? null);
    return isFilled ? [place] : [];
  });
}

/** An empty selector selects everything, and an empty item in a list is a value like another. */
function blanksIn(value: unknown, path: Path): Path[] {
  const field = path.at(-1);
  if (isPlaceholder(value)) return typeof field === 'string' && !/selector$/i.test(field) ? [path] : [];
  if (Array.isArray(value)) return value.flatMap((item, index) => blanksIn(item, [...path, index]));
  return isJsonObject(value) ? Object.entries(value).flatMap(([name, each]) => blanksIn(each, [...path, name])) : [];
}

/** Empty, or white space, also in base64: generated CRDs carry `Cg==`, a line break, where a value is required. */
function isPlaceholder(value: unknown): boolean {
  if (typeof value === 'string') return /^(\s*|Cg==|DQo=|IA==|ICA=|IAo=|Cgo=)$/.test(value);
  return value === null || (typeof value === 'object' && Object.keys(value).length === 0);
}

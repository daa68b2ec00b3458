// Fields that a Work sets when it creates an object, and leaves to others from then on.
import type { Draft, Live } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import type { ApplyPolicy } from '../context.ts';
import type { Identifier } from '../manifests/identity.ts';
import { correspondingPath, type Path, pathOf, valueAt, withValue } from '../paths.ts';
import { ownersOf } from './field-owners.ts';

/** Without these it would be another object. */
const IDENTITY = /^\/(apiVersion|kind|metadata(\/name|\/namespace)?)$/;

export function ignoredPathsOf(rules: ApplyPolicy['ignore'], { kind, namespace, name }: Identifier): Path[] {
  return rules
    .filter((rule) => rule.kind === kind && (rule.name ?? name) === name && (rule.namespace ?? namespace) === namespace)
    .flatMap(({ paths }) => paths.filter((pointer) => !IDENTITY.test(pointer)))
    .map((pointer) => pathOf(kind === 'Secret' ? pointer.replace(/^\/stringData(?=\/|$)/, '/data') : pointer));
}

/**
 * The manifest, changed so that applying it leaves the ignored places as they are. Leaving a field out would reset it
 * while we own it, so such a field gets the live value. An index counts in the live list, as it does in a report.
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

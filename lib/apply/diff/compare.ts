// How a live object differs from its manifest. Everything in this folder is pure.
//
// The object is normally compared with the result of a dry-run apply, so that the server's
// defaults, its notation and its admission webhooks do not show up as differences. If the server
// refuses the dry run, the manifest is compared directly, with the help of `defaults.ts` and
// `equivalence.ts`. `changes.ts` walks the two objects. `managed-fields.ts` says who set each
// field, from which `authorship.ts` tells drift from the work of a webhook, `dropped.ts` finds what
// the previous manifest set, and `ignore.ts` finds the fields to leave to others. `intact.ts` tells when
// no dry run is needed.
import type { Draft, Kind, Live } from '../../api/object.ts';
import { type Identifier, isBuiltIn } from '../manifests/identity.ts';
import { BOOKKEEPING_PATHS } from '../manifests/server-fields.ts';
import { isWithin, type Path, pointerOf, withValue } from '../paths.ts';
import { type Change, changesBetween, type DiffRules } from './changes.ts';
import { isCopiedByServer, isDefault } from './defaults.ts';
import { isTextMap } from './equivalence.ts';
import { ownersOf } from './managed-fields.ts';

export interface DesiredAndLive {
  identifier: Identifier;
  kind: Kind;
  /** The manifest as it would be applied to this object. */
  draft: Draft;
  live: Live;
  /** The fields that are neither compared nor changed. */
  ignored: readonly Path[];
  /** Whether the object belongs to this Work. */
  ours: boolean;
  /** Whether one of the Work's manifests is an autoscaler for it. */
  autoscaled: boolean;
}

export interface Comparison {
  /** What an apply would change. */
  changes: Change[];
  /** What others have added. An apply leaves it in place. */
  additions: Change[];
  /** Set if the manifest was compared directly. It completes the sentence "because the server…". */
  noDryRunBecause?: string | undefined;
  /**
   * The server now calls the manifest invalid, and not for an immutable field. Its CRD may have
   * lost a field.
   */
  isInvalid: boolean;
  /** What the live object was compared with: the result of the dry run, or else the manifest. */
  wanted: object;
  /**
   * What admission webhooks changed when we wrote the object. It is not drift, though an apply
   * would undo it.
   */
  byAdmission?: Change[];
  /** Drift that is reported, but left in place until the manifest changes. */
  tolerated?: Change[];
}

/**
 * What these managers add is the cluster's normal work, such as binding a claim's volume or scaling
 * a workload.
 */
const SYSTEM_MANAGERS =
  /^(kube-(apiserver|controller-manager|scheduler)|kubelet|clusterrole-aggregation-controller|k3s)$/;
/** What `helm install` adds to the output of `helm template`, in the form `pointer=value`. */
const HELM_RECORDS =
  /^\/metadata\/(annotations\/meta\.helm\.sh~1release-name(space)?=.*|labels\/app\.kubernetes\.io~1managed-by=Helm)$/;

/**
 * What an apply would change, given the result of its dry run. Only fields that `manager` sets or
 * would remove count. Any other difference comes from a webhook, or from a write between our read
 * and the dry run.
 */
export function changesFromDryRun(pair: DesiredAndLive, dryRun: Live, manager: string): Change[] {
  const changes = changesIn(pair, dryRun, { raw: false, additions: true });
  if (!dryRun.metadata.managedFields) return changes;
  const isSetByUs = (object: Live, path: Path): boolean =>
    ownersOf(object, path).some((owner) => owner.manager === manager);
  return changes.filter(({ path, origin }) => isSetByUs(dryRun, origin) || (pair.ours && isSetByUs(pair.live, path)));
}

/** Compares the manifest as it was written with the live object, with no help from the server. */
export function directChanges(pair: DesiredAndLive): Change[] {
  return changesIn(pair, pair.draft, { raw: true, additions: false });
}

/**
 * A replacement for the live object that has nothing but the manifest, and the metadata that
 * identifies the object.
 */
export function manifestAlone({ draft, live }: DesiredAndLive): Draft {
  const { labels, annotations } = draft.metadata;
  const metadata = { ...live.metadata, resourceVersion: undefined, managedFields: undefined, labels, annotations };
  return { ...draft, metadata };
}

/**
 * The values that another manager has set, and that the manifest alone would not have led to.
 * `dryRun` is what the server would store for `manifestAlone`. Without it, the server's defaults
 * are recognized from a table.
 */
export function additionsIn(pair: DesiredAndLive, dryRun: Live | undefined, manager: string): Change[] {
  const { kind, live } = pair;
  // A label's or a ConfigMap's key may have the name of a defaulted field by chance. Only a
  // Namespace gets a label by default.
  const isServerDefault = ({ path, actual }: Change): boolean =>
    isDefault(actual, path) && (!isTextMap(path.slice(0, -1)) || kind.kind === 'Namespace');
  const candidates = dryRun
    ? changesIn(pair, dryRun, { raw: false, additions: true })
    : changesIn(pair, manifestAlone(pair), { raw: true, additions: true }).filter(
        (change) => change.wanted === undefined && !isServerDefault(change),
      );
  return candidates.filter(
    ({ path, actual }) =>
      actual !== undefined &&
      !isCopiedByServer(live, path) &&
      !(typeof actual === 'string' && HELM_RECORDS.test(`${pointerOf(path)}=${actual}`)) &&
      ownersOf(live, path).some((owner) => owner.manager !== manager && !SYSTEM_MANAGERS.test(owner.manager)),
  );
}

/**
 * The differences between `wanted` and the live object, other than in bookkeeping and in ignored
 * fields.
 */
function changesIn(
  { identifier, live, ignored }: DesiredAndLive,
  wanted: object,
  mode: Pick<DiffRules, 'raw' | 'additions'>,
): Change[] {
  const withoutBookkeeping = (object: object): object =>
    BOOKKEEPING_PATHS.reduce((rest, path) => withValue(rest, path, undefined), object);
  const isMerged = (path: Path): boolean | undefined => {
    const owners = ownersOf(live, path);
    return owners.length > 0 ? owners.some(({ merged }) => merged) : undefined;
  };
  const rules = { ...mode, custom: !isBuiltIn(identifier), isMerged };
  return changesBetween(withoutBookkeeping(wanted), withoutBookkeeping(live), rules).filter(
    ({ path }) => !ignored.some((each) => isWithin(path, each)) && pointerOf(path) !== '/metadata/namespace',
  );
}

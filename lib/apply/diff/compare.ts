// How a live object differs from its manifest. The server is asked what it would store, so that its defaults, its
// notation and its admission webhooks make no difference of their own.
import { type ApiError, isStatus } from '../../api/errors.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import { type ApplyContext, managerOf } from '../context.ts';
import { sparedPointersIn } from '../manifests/annotations.ts';
import { type Identifier, isBuiltIn } from '../manifests/identity.ts';
import { BOOKKEEPING_PATHS } from '../manifests/server-fields.ts';
import { isWithin, type Path, pathOf, pointerOf, withValue } from '../paths.ts';
import { mayBeSpecificToApply, patchInstead, replaceObject } from '../sync/write/fallback.ts';
import { isImmutableError } from '../sync/write/immutable.ts';
import { isByAdmission, isFromFirstRelease } from './authorship.ts';
import { type Change, changesBetween, type DiffRules } from './changes.ts';
import { isCopiedByServer, isDefault } from './defaults.ts';
import { droppedPaths } from './dropped.ts';
import { isTextMap } from './equivalence.ts';
import { ownersOf } from './field-owners.ts';

export interface DesiredAndLive {
  identifier: Identifier;
  kind: Kind;
  draft: Draft;
  live: Live;
  ignored: readonly Path[];
  /** Whether this Work applied it. */
  ours: boolean;
  /** Whether one of the manifests is an autoscaler for it. */
  autoscaled: boolean;
}

export interface Comparison {
  /** What an apply would change. */
  changes: Change[];
  /** What others have added. An apply leaves it. */
  additions: Change[];
  /** Why the server could not be asked, if it could not. */
  direct?: string | undefined;
  /** The server calls the manifest invalid by now, and not for an immutable field, as when its CRD has lost a field. */
  isInvalid: boolean;
  /** What the changes were found against. */
  wanted: object;
  /** What admission did as we wrote the object. It is no drift, though an apply would undo it. */
  admitted?: Change[];
  /** What is reported, and left until the manifest changes. */
  tolerated?: Change[];
}

/** What these add is the cluster at work, such as a claim's volume or a count of replicas. */
const SYSTEM_MANAGERS =
  /^(kube-(apiserver|controller-manager|scheduler)|kubelet|clusterrole-aggregation-controller|k3s)$/;
/** What `helm install` adds to the output of `helm template`. */
const HELM_RECORDS =
  /^\/metadata\/(annotations\/meta\.helm\.sh~1release-name(space)?=.*|labels\/app\.kubernetes\.io~1managed-by=Helm)$/;

export async function compare(context: ApplyContext, pair: DesiredAndLive, full: boolean): Promise<Comparison> {
  const { draft, live, ours } = pair;
  const { result: wouldBe, refusal } = await orRefusal(dryRun(context, pair));
  const isSetByUs = (object: Live, path: Path): boolean =>
    ownersOf(object, path).some(({ manager }) => manager === managerOf(context));
  // Anything else is a webhook's doing, or somebody's write between our two requests.
  const concernsUs = (result: Live, { path, origin }: Change): boolean =>
    !result.metadata.managedFields || isSetByUs(result, origin) || (ours && isSetByUs(live, path));
  const changes = wouldBe
    ? changesIn(pair, wouldBe, { raw: false, additions: true }).filter((change) => concernsUs(wouldBe, change))
    : directChanges(pair);
  const added = full ? await additionsTo(context, pair, Boolean(wouldBe)) : [];
  const additions = added.filter(
    ({ path }) => !changes.some((each) => isWithin(path, each.path) || isWithin(each.path, path)),
  );
  const direct = refusal && (refusal.status === 403 ? 'forbids a dry run' : 'calls a dry run invalid');
  const isInvalid = refusal?.status === 422 && refusal.reason !== 'AdmissionDenied' && !isImmutableError(refusal, pair);
  return { changes, additions, direct, isInvalid, wanted: wouldBe ?? draft };
}

async function dryRun(context: ApplyContext, pair: DesiredAndLive): Promise<Live> {
  const { kind, draft, live, ours } = pair;
  try {
    return await context.target.asAccount.apply(kind, draft, { dryRun: true });
  } catch (error) {
    if (!mayBeSpecificToApply(error, pair)) throw error;
    return patchInstead(context, pair, ours ? droppedPaths(live, draft, managerOf(context)) : [], error, {
      dryRun: true,
    });
  }
}

/** For an object that has this very manifest: takes out of the changes those that are not to be corrected. */
export function sortOut(
  context: ApplyContext,
  { identifier, draft, live }: DesiredAndLive,
  comparison: Comparison,
): Comparison {
  const manager = managerOf(context);
  const spared = sparedPointersIn(live.metadata) ?? sparedPointersIn(draft.metadata);
  // The first release did not note what it spared, and undid what admission did wherever the server allowed that.
  const isTraceable = ({ path }: Change): boolean =>
    spared
      ? !spared.map(pathOf).some((place) => isWithin(path, place) || isWithin(place, path))
      : comparison.direct !== undefined;
  const {
    changes = [],
    admitted,
    tolerated,
  } = Object.groupBy(comparison.changes, (change) => {
    if (!spared && isFromFirstRelease(change, live, manager)) return 'tolerated';
    const byAdmission =
      !comparison.isInvalid &&
      isTraceable(change) &&
      isByAdmission(change, comparison.wanted, live, manager, isBuiltIn(identifier));
    return byAdmission ? 'admitted' : 'changes';
  });
  return { ...comparison, changes, admitted, tolerated };
}

/** The manifest as written against the live object, with no help from the server. */
export function directChanges(pair: DesiredAndLive): Change[] {
  return changesIn(pair, pair.draft, { raw: true, additions: false });
}

/** What another manager has set, and the manifest alone would not have led to. */
export async function additionsTo(context: ApplyContext, pair: DesiredAndLive, askServer: boolean): Promise<Change[]> {
  const { kind, draft, live } = pair;
  const { labels, annotations } = draft.metadata;
  const alone = {
    ...draft,
    metadata: { ...live.metadata, resourceVersion: undefined, managedFields: undefined, labels, annotations },
  };
  const { result: pristine } = askServer
    ? await orRefusal(replaceObject(context, kind, alone, { dryRun: true }))
    : { result: undefined };
  const candidates = pristine
    ? changesIn(pair, pristine, { raw: false, additions: true })
    : changesIn(pair, alone, { raw: true, additions: true }).filter(
        ({ path, wanted, actual }) =>
          wanted === undefined &&
          !(isDefault(actual, path) && (!isTextMap(path.slice(0, -1)) || kind.kind === 'Namespace')),
      );
  const isOther = ({ manager }: { manager: string }): boolean =>
    manager !== managerOf(context) && !SYSTEM_MANAGERS.test(manager);
  return candidates.filter(
    ({ path, actual }) =>
      actual !== undefined &&
      !isCopiedByServer(live, path) &&
      !(typeof actual === 'string' && HELM_RECORDS.test(`${pointerOf(path)}=${actual}`)) &&
      ownersOf(live, path).some(isOther),
  );
}

function changesIn(
  { identifier, live, ignored }: DesiredAndLive,
  wanted: object,
  mode: Pick<DiffRules, 'raw' | 'additions'>,
): Change[] {
  const substance = (object: object): object =>
    BOOKKEEPING_PATHS.reduce((rest, path) => withValue(rest, path, undefined), object);
  const isMerged = (path: Path): boolean | undefined => {
    const owners = ownersOf(live, path);
    return owners.length > 0 ? owners.some(({ merged }) => merged) : undefined;
  };
  return changesBetween(substance(wanted), substance(live), {
    ...mode,
    custom: !isBuiltIn(identifier),
    isMerged,
  }).filter(({ path }) => !ignored.some((each) => isWithin(path, each)) && pointerOf(path) !== '/metadata/namespace');
}

async function orRefusal(answer: Promise<Live>): Promise<{ result?: Live; refusal?: ApiError }> {
  try {
    return { result: await answer };
  } catch (error) {
    if (!isStatus(error, 400, 403, 422)) throw error;
    return { refusal: error };
  }
}

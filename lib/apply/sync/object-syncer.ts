import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, isStatus, messageOf, PermanentError } from '../../api/errors.ts';
import {
  type ApplyContext,
  type ApplyPolicy,
  isReadOnly,
  readNamespaceState,
  terminatingError,
  throwIfPassMustEnd,
} from '../context.ts';
import { describeIdentifier, groupKindOf, type Identifier, isBuiltIn, kindDefinedBy } from '../manifests/identity.ts';
import type { DesiredObject, PlannedObject } from '../manifests/plan.ts';
import { withCallOptions } from '../scheduling.ts';
import type { ObjectResult } from '../status/entry.ts';
import type { PreviousState } from './applied-state.ts';
import { absent, type Decision, examineObject } from './examine.ts';
import { executeDecision } from './execute.ts';
import { isConflict } from './write/fallback.ts';

/** For a CRD to be served, and for a change of schema or of rights to take effect. */
const ESTABLISH_MS = 10_000;
const SPREAD_MS = 2000;
/** A guarded write loses to a controller that is writing status, which it does in bursts. Each pause is longer. */
const RACES = 6;
const RACE_PAUSE_MS = 50;

/** Examines and writes single objects, and turns whatever goes wrong with one into its finding. */
export class ObjectSyncer {
  readonly #context: ApplyContext;
  readonly #policy: ApplyPolicy;
  readonly #cutOff: AbortSignal;
  /** When this pass wrote the CRD of a kind, or under `rights` a role or binding. */
  readonly #written = new Map<string, number>();
  readonly #warnings = new Map<PlannedObject, Set<string>>();

  /** A write that `cutOff` ends gives a finding whose error is `CutShort`. */
  constructor(context: ApplyContext, policy: ApplyPolicy, cutOff: AbortSignal) {
    this.#context = context;
    this.#policy = policy;
    this.#cutOff = cutOff;
  }

  async decide(item: PlannedObject, previous: PreviousState): Promise<Decision> {
    const { identifier } = item;
    if (item.error !== undefined) return { step: 'leave', claimed: false, finding: { identifier, error: item.error } };
    for (let races = 0; ; races++) {
      try {
        return await this.#patiently(identifier, () => this.#examineObject(item, previous));
      } catch (caught) {
        // The dry run of a patch conflicts with any write since the object was read.
        if (await this.#mayRaceAgain(caught, races)) continue;
        const error = await explained(this.#context, identifier, caught);
        const missing = isStatus(error, 404) && ['UnknownKind', 'NamespaceMissing'].includes(error.reason ?? '');
        if (missing && isReadOnly(this.#policy)) return absent(item);
        return { step: 'leave', claimed: false, finding: { identifier, error } };
      }
    }
  }

  async carryOut(item: PlannedObject, previous: PreviousState, first: Decision): Promise<ObjectResult> {
    if (item.error !== undefined) return first.finding;
    const { identifier } = item;
    let decision = first;
    for (let races = 0; ; races++) {
      try {
        if (races > 0) decision = await this.#examineObject(item, previous);
        const finding = await this.#patiently(identifier, () =>
          executeDecision(this.#siteFor(item), this.#policy, decision, previous),
        );
        const warnings = [...(this.#warnings.get(item) ?? [])];
        if (decision.step !== 'leave') {
          const enabled = identifier.group === 'rbac.authorization.k8s.io' ? 'rights' : kindDefinedBy(item.draft);
          if (enabled) this.#written.set(enabled, performance.now());
          const message = `${describeIdentifier(identifier)}: ${warnings.join('; ')}`;
          if (warnings.length > 0) this.#context.event({ type: 'Warning', reason: 'ServerWarning', message });
        }
        if (item.refusal && finding.error === undefined)
          warnings.unshift(
            `it stays as it was applied, but a change to it will be refused: ${messageOf(item.refusal)}`,
          );
        return { ...finding, warnings };
      } catch (error) {
        if (await this.#mayRaceAgain(error, races)) continue;
        return { ...decision.finding, error: await explained(this.#context, identifier, error) };
      }
    }
  }

  async #mayRaceAgain(error: unknown, races: number): Promise<boolean> {
    if (!isConflict(error) || races >= RACES) return false;
    await sleep(races * RACE_PAUSE_MS, undefined, { signal: this.#context.signal });
    return true;
  }

  #siteFor(item: PlannedObject): ApplyContext {
    const warnings = this.#warnings.get(item) ?? new Set();
    this.#warnings.set(item, warnings);
    return withCallOptions(this.#context, { signal: this.#cutOff, onWarning: (text) => warnings.add(text) });
  }

  async #examineObject(wanted: DesiredObject, previous: PreviousState): Promise<Decision> {
    const { identifier, draft } = wanted;
    const { asController, cluster } = this.#context.target;
    const coming = this.#written.has(groupKindOf(identifier));
    const kind = wanted.kind ?? (coming ? await asController.discover(draft.apiVersion, identifier.kind) : undefined);
    if (kind) return examineObject(this.#siteFor(wanted), this.#policy, wanted, kind, previous);
    const message = `${cluster} does not serve ${identifier.kind} at ${draft.apiVersion}. Install its CRD, or correct the manifest.`;
    throw new ApiError(message, { status: 404, reason: 'UnknownKind' });
  }

  /** A refusal that follows hard on our own write of a CRD or of rights is only the server catching up. */
  async #patiently<T>(identifier: Identifier, call: () => Promise<T>): Promise<T> {
    const within = (what: string, ms: number): boolean =>
      performance.now() < (this.#written.get(what) ?? -Infinity) + ms;
    for (;;) {
      try {
        return await call();
      } catch (error) {
        const kind = groupKindOf(identifier);
        const early =
          (isStatus(error, 404) && within(kind, ESTABLISH_MS)) ||
          (isStatus(error, 422) && within(kind, SPREAD_MS)) ||
          (isStatus(error, 403) && within('rights', SPREAD_MS));
        if (!early) throw error;
      }
      await sleep(100, undefined, { signal: this.#context.signal });
    }
  }
}

/** A refusal in a namespace is often the namespace's fault, and an invalid manifest is not worth a retry. */
async function explained(context: ApplyContext, identifier: Identifier, error: unknown): Promise<unknown> {
  throwIfPassMustEnd(context, error);
  const { namespace } = identifier;
  if (isStatus(error, 400, 413, 422)) {
    if (error.message.includes('already allocated'))
      return new ApiError(error.message, { ...error, reason: 'AlreadyAllocated' });
    // With no change on our side, a CRD may be upgraded, or a policy lifted.
    const mayPass = !isBuiltIn(identifier) || error.reason === 'AdmissionDenied';
    return mayPass ? error : new PermanentError('InvalidManifest', error.message);
  }
  if (!namespace || !isStatus(error, 403, 404) || error.reason === 'UnknownKind') return error;
  const state = await readNamespaceState(context, namespace);
  if (state === 'active') return error;
  if (state === 'terminating') return terminatingError(namespace);
  const message = `namespace "${namespace}" does not exist on ${context.target.cluster}. Create it, or add it to the manifests.`;
  return new ApiError(message, { status: 404, reason: 'NamespaceMissing' });
}

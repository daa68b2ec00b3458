import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, isStatus, messageOf, PermanentError } from '../../api/errors.ts';
import {
  type ApplyContext,
  isPassive,
  namespaceState,
  type Policy,
  terminatingError,
  throwIfGeneral,
} from '../context.ts';
import { definedBy, describeIdentifier, groupKindOf, type Identifier, isBuiltIn } from '../manifests/identity.ts';
import type { Item, Wanted } from '../manifests/plan.ts';
import { withCallOptions } from '../scheduling.ts';
import type { Finding } from '../status/entry.ts';
import type { PreviousState } from './applied-state.ts';
import { absent, type Decision, examine } from './examine.ts';
import { act } from './execute.ts';
import { wasReplaced } from './write/fallback.ts';

/** For a CRD to be served, and for a change of schema or of rights to take effect. */
const ESTABLISH_MS = 10_000;
const SPREAD_MS = 2000;
/** A guarded write loses to a controller that is writing status, which it does in bursts. Each pause is longer. */
const RACES = 6;
const RACE_PAUSE_MS = 50;

/** Examines and writes single objects, and turns whatever goes wrong with one into its finding. */
export class Visitor {
  readonly #site: ApplyContext;
  readonly #policy: Policy;
  readonly #cutOff: AbortSignal;
  /** When this pass wrote the CRD of a kind, or under `rights` a role or binding. */
  readonly #written = new Map<string, number>();
  readonly #warnings = new Map<Item, Set<string>>();

  /** A write that `cutOff` ends gives a finding whose error is `CutShort`. */
  constructor(site: ApplyContext, policy: Policy, cutOff: AbortSignal) {
    this.#site = site;
    this.#policy = policy;
    this.#cutOff = cutOff;
  }

  async decide(item: Item, memory: PreviousState): Promise<Decision> {
    const { identifier } = item;
    if (item.error !== undefined) return { step: 'leave', claimed: false, finding: { identifier, error: item.error } };
    for (let races = 0; ; races++) {
      try {
        return await this.#patiently(identifier, () => this.#examine(item, memory));
      } catch (caught) {
        // The dry run of a patch conflicts with any write since the object was read.
        if (await this.#mayRaceAgain(caught, races)) continue;
        const error = await explained(this.#site, identifier, caught);
        const missing = isStatus(error, 404) && ['UnknownKind', 'NamespaceMissing'].includes(error.reason ?? '');
        if (missing && isPassive(this.#policy)) return absent(item);
        return { step: 'leave', claimed: false, finding: { identifier, error } };
      }
    }
  }

  async carryOut(item: Item, memory: PreviousState, first: Decision): Promise<Finding> {
    if (item.error !== undefined) return first.finding;
    const { identifier } = item;
    let decision = first;
    for (let races = 0; ; races++) {
      try {
        if (races > 0) decision = await this.#examine(item, memory);
        const finding = await this.#patiently(identifier, () =>
          act(this.#siteFor(item), this.#policy, decision, memory),
        );
        const warnings = [...(this.#warnings.get(item) ?? [])];
        if (decision.step !== 'leave') {
          const enabled = identifier.group === 'rbac.authorization.k8s.io' ? 'rights' : definedBy(item.draft);
          if (enabled) this.#written.set(enabled, performance.now());
          const message = `${describeIdentifier(identifier)}: ${warnings.join('; ')}`;
          if (warnings.length > 0) this.#site.event({ type: 'Warning', reason: 'ServerWarning', message });
        }
        if (item.refusal && finding.error === undefined)
          warnings.unshift(
            `it stays as it was applied, but a change to it will be refused: ${messageOf(item.refusal)}`,
          );
        return { ...finding, warnings };
      } catch (error) {
        if (await this.#mayRaceAgain(error, races)) continue;
        return { ...decision.finding, error: await explained(this.#site, identifier, error) };
      }
    }
  }

  async #mayRaceAgain(error: unknown, races: number): Promise<boolean> {
    if (!wasReplaced(error) || races >= RACES) return false;
    await sleep(races * RACE_PAUSE_MS, undefined, { signal: this.#site.signal });
    return true;
  }

  #siteFor(item: Item): ApplyContext {
    const warnings = this.#warnings.get(item) ?? new Set();
    this.#warnings.set(item, warnings);
    return withCallOptions(this.#site, { signal: this.#cutOff, onWarning: (text) => warnings.add(text) });
  }

  async #examine(wanted: Wanted, memory: PreviousState): Promise<Decision> {
    const { identifier, draft } = wanted;
    const { asController, cluster } = this.#site.target;
    const coming = this.#written.has(groupKindOf(identifier));
    const kind = wanted.kind ?? (coming ? await asController.discover(draft.apiVersion, identifier.kind) : undefined);
    if (kind) return examine(this.#siteFor(wanted), this.#policy, wanted, kind, memory);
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
      await sleep(100, undefined, { signal: this.#site.signal });
    }
  }
}

/** A refusal in a namespace is often the namespace's fault, and an invalid manifest is not worth a retry. */
async function explained(site: ApplyContext, identifier: Identifier, error: unknown): Promise<unknown> {
  throwIfGeneral(site, error);
  const { namespace } = identifier;
  if (isStatus(error, 400, 413, 422)) {
    if (error.message.includes('already allocated'))
      return new ApiError(error.message, { ...error, reason: 'AlreadyAllocated' });
    // With no change on our side, a CRD may be upgraded, or a policy lifted.
    const mayPass = !isBuiltIn(identifier) || error.reason === 'AdmissionDenied';
    return mayPass ? error : new PermanentError('InvalidManifest', error.message);
  }
  if (!namespace || !isStatus(error, 403, 404) || error.reason === 'UnknownKind') return error;
  const state = await namespaceState(site, namespace);
  if (state === 'active') return error;
  if (state === 'terminating') return terminatingError(namespace);
  const message = `namespace "${namespace}" does not exist on ${site.target.cluster}. Create it, or add it to the manifests.`;
  return new ApiError(message, { status: 404, reason: 'NamespaceMissing' });
}

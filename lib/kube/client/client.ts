import { addAbortListener } from 'node:events';
import { ApiError, ConfigError, isStatus, UnreachableError } from '../../api/errors.ts';
import { Namespace } from '../../api/kinds.ts';
import type { Account, ApplyOptions, DeleteOptions, Kube, Selector, WriteOptions } from '../../api/kube.ts';
import { type Draft, groupOf, type Kind, type Live, type Ref } from '../../api/object.ts';
import { toApplyYaml } from './apply-yaml.ts';
import type { Connection, Request } from './connection.ts';
import type { Discovery } from './discovery.ts';
import { listPages, type Page } from './pages.ts';
import { collectionPath, objectPath } from './paths.ts';
import { type Refused, withRbacAdvice } from './rbac-advice.ts';
import { userNameOf, withoutSecretValues, withTrueReason } from './refusals.ts';
import { warningWithoutSecretValues } from './warnings.ts';
import { addModelNames, operationsWithWireNames, withWireNames } from './wire-names.ts';

/** What some clients have done between them. */
export interface Tally {
  /** Not counting discovery, which is cached. */
  requests: number;
  /** The clusters that gave no answer, or for which there were no credentials that work. */
  unreachable: Set<string>;
}

export interface Scope {
  /** Ends every request of this client. */
  signal?: AbortSignal | undefined;
  /** The service account to impersonate. Discovery is never impersonated. @default none */
  as?: Account;
  /** @default 'outrigger' */
  fieldManager?: string;
  tally?: Tally;
  /** Whether an integer beyond 2^53 is read as a `bigint`. @default false */
  exactIntegers?: boolean | undefined;
  /** Takes the server's warnings, for a call that has no `onWarning` of its own. @default they are dropped */
  onWarning?: ((text: string) => void) | undefined;
}

/** A request, and the object that it is about. */
interface Call extends Request {
  ref?: Partial<Ref>;
}

/** No object has this version: an apply that names it creates a missing object, and conflicts with any other. */
const NO_SUCH_VERSION = '9223372036854775807';

export class KubeClient implements Kube {
  readonly #connection: Connection;
  readonly #discovery: Discovery;
  readonly #scope: Scope;
  /** The namespaces that exist, or about which the cluster would not say. */
  readonly #presumedNamespaces = new Set<string>();
  /** The paths of the Namespaces that this client has been asked to read or write. */
  readonly #namespacePaths = new Set<string>();

  constructor(connection: Connection, discovery: Discovery, scope: Scope) {
    this.#connection = connection;
    this.#discovery = discovery;
    this.#scope = scope;
  }

  async get<Body>(kind: Kind<Body>, ref: Ref): Promise<Live<Body> | undefined> {
    const answer = this.#send<Live<Body>>(kind, { path: objectPath(kind, ref) });
    return addModelNames(kind, await this.#unlessAbsent(kind, ref, answer));
  }

  async list<Body>(kind: Kind<Body>, selector: Selector = {}): Promise<Live<Body>[]> {
    const found: Live<Body>[] = [];
    const fetchPage = (request: Request): Promise<Page<Live<Body>>> => this.#send(kind, request);
    for await (const { items } of listPages(fetchPage, kind, selector)) {
      // The items of a built-in kind's list do not say what they are.
      found.push(...items.map((item) => ({ ...item, apiVersion: kind.apiVersion, kind: kind.kind })));
    }
    return addModelNames(kind, found);
  }

  create<Body>(kind: Kind<Body>, object: Draft<Body>, options: WriteOptions = {}): Promise<Live<Body>> {
    const { namespace } = object.metadata;
    return this.#write(kind, options, {
      method: 'POST',
      path: collectionPath(kind, namespace),
      ref: { namespace },
      body: bodyOf(kind, object),
    });
  }

  apply<Body>(kind: Kind<Body>, object: Draft<Body>, options: ApplyOptions = {}): Promise<Live<Body>> {
    const metadata = options.createOnly ? { ...object.metadata, resourceVersion: NO_SUCH_VERSION } : object.metadata;
    return this.#write(kind, options, {
      method: 'PATCH',
      path: objectPath(kind, metadata),
      ref: metadata,
      query: { force: 'true' },
      headers: { 'content-type': 'application/apply-patch+yaml' },
      body: bodyOf(kind, { ...object, metadata }),
      encode: toApplyYaml,
    });
  }

  patch<Body>(
    kind: Kind<Body>,
    ref: Ref,
    patch: object,
    subresource?: string,
    options: WriteOptions = {},
  ): Promise<Live<Body>> {
    const fieldValidation = options.fieldValidation ?? usualValidation(kind, subresource);
    const request = {
      method: 'PATCH',
      path: objectPath(kind, ref, subresource),
      ref,
      headers: { 'content-type': `application/${Array.isArray(patch) ? 'json' : 'merge'}-patch+json` },
      body: Array.isArray(patch) ? operationsWithWireNames(kind, patch) : withWireNames(kind, patch),
    };
    return this.#write(kind, { ...options, fieldValidation }, request);
  }

  async delete(kind: Kind<unknown>, ref: Ref, options: DeleteOptions = {}): Promise<void> {
    const { uid, propagationPolicy = 'Background', signal, onWarning } = options;
    const body = { propagationPolicy, preconditions: uid ? { uid } : undefined };
    const answer = this.#send(kind, { method: 'DELETE', path: objectPath(kind, ref), body, signal, onWarning });
    await this.#unlessAbsent(kind, ref, answer, signal);
  }

  discover(apiVersion: string, kind: string): Promise<Kind | undefined> {
    return this.#tallied(this.#discovery.find(apiVersion, kind, this.#scope.signal));
  }

  discoverAnyVersion(group: string, kind: string): Promise<Kind | undefined> {
    return this.#tallied(this.#discovery.findAnyVersion(group, kind, this.#scope.signal));
  }

  async declaresConditions({ apiVersion, kind }: { apiVersion: string; kind: string }): Promise<boolean | undefined> {
    const { signal } = this.#scope;
    signal?.throwIfAborted();
    const stopped = Promise.withResolvers<never>();
    const listener = signal && addAbortListener(signal, () => stopped.reject(signal.reason));
    const answer = this.#discovery.schemas.declaresConditions(apiVersion, kind);
    return this.#tallied(Promise.race([answer, stopped.promise])).finally(() => listener?.[Symbol.dispose]());
  }

  #tallied<T>(answer: Promise<T>): Promise<T> {
    return answer.catch((error: unknown) => {
      if (error instanceof UnreachableError || error instanceof ConfigError || isStatus(error, 401)) {
        this.#scope.tally?.unreachable.add(this.#connection.cluster);
      }
      throw error;
    });
  }

  /** Two things prove absence: a 404 that names the object, and fresh discovery without its kind. */
  async #unlessAbsent<T>(
    kind: Kind<unknown>,
    ref: Ref,
    answer: Promise<T>,
    signal?: AbortSignal,
  ): Promise<T | undefined> {
    try {
      return await answer;
    } catch (error) {
      if (!isStatus(error, 404)) throw error;
      if (error.reason === 'NotFound' && error.details?.name === ref.name) return undefined;
      const served = await this.#tallied(this.#discovery.findAnyVersion(groupOf(kind), kind.kind, this.#until(signal)));
      if (!served) return undefined;
      const { cluster } = this.#connection;
      throw new ApiError(
        `Cluster ${cluster} answered 404 for ${kind.apiVersion}, yet serves ${kind.kind} at ${served.apiVersion}.`,
        error,
      );
    }
  }

  async #write<T>(kind: Kind<unknown>, options: WriteOptions, call: Call): Promise<T> {
    const { dryRun, fieldValidation = usualValidation(kind), signal, onWarning } = options;
    const fieldManager = options.fieldManager ?? this.#scope.fieldManager ?? 'outrigger';
    const query = { fieldManager, ...call.query, dryRun: dryRun ? 'All' : undefined, fieldValidation };
    return addModelNames(kind, await this.#send<T>(kind, { ...call, query, signal, onWarning }));
  }

  async #send<T>(kind: Kind<unknown>, call: Call): Promise<T> {
    const { as, tally, exactIntegers } = this.#scope;
    if (tally) tally.requests++;
    if (kind.apiVersion === 'v1' && kind.kind === 'Namespace') this.#namespacePaths.add(call.path);
    const headers = { ...call.headers, ...(as && { 'impersonate-user': userNameOf(as) }) };
    const signal = this.#until(call.signal);
    const changesSecret = kind.apiVersion === 'v1' && kind.kind === 'Secret' && call.method !== undefined;
    // They are passed on afterwards, so that one which a retry repeats is told once, and a handler's own error is not
    // taken for the connection's.
    const warnings = new Set<string>();
    const onWarning = (text: string): void =>
      void warnings.add(changesSecret ? warningWithoutSecretValues(text) : text);
    try {
      return await this.#tallied(this.#connection.json<T>({ ...call, headers, signal, exactIntegers, onWarning }));
    } catch (error) {
      if (!(error instanceof ApiError) || error === signal?.reason) throw error;
      const refusal = withTrueReason(error);
      const safe = changesSecret && call.method !== 'DELETE' ? withoutSecretValues(refusal) : refusal;
      throw as ? await withRbacAdvice(safe, this.#refused(as, kind, call, signal)) : safe;
    } finally {
      for (const text of warnings) (call.onWarning ?? this.#scope.onWarning)?.(text);
    }
  }

  #refused(account: Account, kind: Kind<unknown>, { ref, body }: Call, signal: AbortSignal | undefined): Refused {
    type Binding = { roleRef?: { kind?: string; name?: string } };
    const namespace = kind.namespaced ? ref?.namespace : undefined;
    return {
      account,
      cluster: this.#connection.cluster,
      namespace,
      name: ref?.name,
      readRoleRef: async () =>
        (body as Binding).roleRef ??
        (await this.get(kind as Kind<Binding>, { namespace, name: ref?.name ?? '' }).catch(() => undefined))?.roleRef,
      isNamespaceMissing: (name) => this.#isNamespaceMissing(name, signal),
      managesNamespace: (name) => this.#namespacePaths.has(objectPath(Namespace, { name })),
    };
  }

  /** It is not asked as the account, which has no rights there. Only presence is remembered. */
  async #isNamespaceMissing(name: string, signal: AbortSignal | undefined): Promise<boolean> {
    if (this.#presumedNamespaces.has(name)) return false;
    const isMissing = await this.#connection.json({ path: objectPath(Namespace, { name }), signal }).then(
      () => false,
      (error: unknown) => isStatus(error, 404) && error.details?.name === name,
    );
    if (!isMissing) this.#presumedNamespaces.add(name);
    return isMissing;
  }

  /** Aborts with the client's signal or the call's own, whichever is first. */
  #until(own: AbortSignal | undefined): AbortSignal | undefined {
    const { signal } = this.#scope;
    return signal && own ? AbortSignal.any([signal, own]) : (signal ?? own);
  }
}

function bodyOf(kind: Kind<unknown>, object: object): object {
  return withWireNames(kind, { ...object, apiVersion: kind.apiVersion, kind: kind.kind });
}

/**
 * A misspelt field must not be dropped in silence: a NetworkPolicy without its `from` allows everything. But a status
 * has to land, and Outrigger's own objects have to be written, while a CRD is a release behind the functions.
 */
function usualValidation(kind: Kind<unknown>, subresource?: string): 'Strict' | 'Warn' {
  return subresource === 'status' || groupOf(kind) === 'outrigger.dev' ? 'Warn' : 'Strict';
}

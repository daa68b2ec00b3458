// The implementation of the `Kube` interface that reconcilers use. `KubeClient` turns its methods
// into requests, which `connection.ts` sends. `discovery.ts` and `schemas.ts` cache what the
// cluster serves. `refusals.ts`, `rbac-advice.ts` and `warnings.ts` make the server's errors and
// warnings safe and useful to show. The other files build paths and bodies.

import { addAbortListener } from 'node:events';
import { ApiError, ConfigError, isStatus, UnreachableError } from '../../api/errors.ts';
import { Namespace } from '../../api/kinds.ts';
import type { Account, ApplyOptions, DeleteOptions, Kube, Selector, WriteOptions } from '../../api/kube.ts';
import { type Draft, groupOf, type Kind, type Live, type LiveMetadata, type Ref } from '../../api/object.ts';
import { toApplyYaml } from './apply-yaml.ts';
import type { ApiRequest, Connection } from './connection.ts';
import type { Discovery } from './discovery.ts';
import { listPages, METADATA_LIST, type Page } from './pages.ts';
import { collectionPath, objectPath } from './paths.ts';
import { type RefusedRequest, withRbacAdvice } from './rbac-advice.ts';
import { userNameOf, withCorrectedReason, withoutSecretValues } from './refusals.ts';
import { scanItems } from './scan.ts';
import { warningWithoutSecretValues } from './warnings.ts';
import { addModelNames, operationsWithWireNames, withWireNames } from './wire-names.ts';

/** Counters that several clients can share, such as all the clients of one reconcile. */
export interface RequestTally {
  /** How many requests were made. Discovery is cached, and is not counted. */
  requests: number;
  /** The clusters that did not answer, or whose credentials were missing or refused. */
  unreachable: Set<string>;
}

/** The options of one client, which apply to all of its requests. */
export interface ClientScope {
  /** Aborts every request of this client. */
  signal?: AbortSignal | undefined;
  /** The service account to impersonate. Discovery is never impersonated. @default none */
  as?: Account;
  /** @default 'outrigger' */
  fieldManager?: string;
  tally?: RequestTally;
  /** Whether an integer beyond 2^53 is read as a `bigint`. @default false */
  exactIntegers?: boolean | undefined;
  /**
   * Receives the server's warnings, unless the call has its own `onWarning`. @default they are
   * dropped
   */
  onWarning?: ((text: string) => void) | undefined;
}

/** A request, and the object that it is about. */
interface ObjectRequest extends ApiRequest {
  ref?: Partial<Ref>;
}

/**
 * No object has this resourceVersion. An apply that names it creates the object if it is missing,
 * and fails with a conflict if it exists. That is how `createOnly` works.
 */
const NO_SUCH_VERSION = '9223372036854775807';

export class KubeClient implements Kube {
  readonly #connection: Connection;
  readonly #discovery: Discovery;
  readonly #scope: ClientScope;
  /** Namespaces that need not be looked up again: they exist, or the cluster would not say. */
  readonly #presumedNamespaces = new Set<string>();
  /** The paths of the Namespaces that this client has been asked to read or write. */
  readonly #namespacePaths = new Set<string>();

  constructor(connection: Connection, discovery: Discovery, scope: ClientScope) {
    this.#connection = connection;
    this.#discovery = discovery;
    this.#scope = scope;
  }

  async get<Body>(kind: Kind<Body>, ref: Ref): Promise<Live<Body> | undefined> {
    const answer = this.#send<Live<Body>>(kind, { path: objectPath(kind, ref) });
    return addModelNames(kind, await this.#undefinedIfAbsent(kind, ref, answer));
  }

  async list<Body>(kind: Kind<Body>, selector: Selector = {}): Promise<Live<Body>[]> {
    const found: Live<Body>[] = [];
    const fetchPage = (request: ApiRequest): Promise<Page<Live<Body>>> => this.#send(kind, request);
    for await (const { items } of listPages(fetchPage, kind, selector)) {
      // The items in a list of a built-in kind have no `apiVersion` and no `kind`.
      found.push(...items.map((item) => ({ ...item, apiVersion: kind.apiVersion, kind: kind.kind })));
    }
    return addModelNames(kind, found);
  }

  async *scan<Body>(
    kind: Kind<Body>,
    selector: Selector = {},
    expectedBytes?: number,
    atMost?: number,
  ): AsyncGenerator<Live<Body>> {
    for await (const item of scanItems<Live<Body>>(
      (request) => this.#send(kind, request),
      kind,
      selector,
      expectedBytes,
      atMost,
    )) {
      yield addModelNames(kind, { ...item, apiVersion: kind.apiVersion, kind: kind.kind });
    }
  }

  async listMetadata(kind: Kind<unknown>, selector: Selector = {}): Promise<LiveMetadata[]> {
    const fetchPage = (request: ApiRequest): Promise<Page<Live>> =>
      this.#send(kind, { ...request, headers: METADATA_LIST });
    const pages = await Array.fromAsync(listPages(fetchPage, kind, selector));
    return pages.flatMap(({ items }) => items.map(({ metadata }) => metadata));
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
    const fieldValidation = options.fieldValidation ?? defaultValidation(kind, subresource);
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
    const { uid, propagationPolicy = 'Background', dryRun, signal, onWarning } = options;
    const body = { propagationPolicy, preconditions: uid ? { uid } : undefined, dryRun: dryRun ? ['All'] : undefined };
    const answer = this.#send(kind, { method: 'DELETE', path: objectPath(kind, ref), body, signal, onWarning });
    await this.#undefinedIfAbsent(kind, ref, answer, signal);
  }

  discover(apiVersion: string, kind: string): Promise<Kind | undefined> {
    return this.#noteIfUnreachable(this.#discovery.find(apiVersion, kind, this.#scope.signal));
  }

  discoverAnyVersion(group: string, kind: string): Promise<Kind | undefined> {
    return this.#noteIfUnreachable(this.#discovery.findAnyVersion(group, kind, this.#scope.signal));
  }

  async declaresConditions({ apiVersion, kind }: { apiVersion: string; kind: string }): Promise<boolean | undefined> {
    const { signal } = this.#scope;
    signal?.throwIfAborted();
    // The fetch is shared with other clients, so an abort only stops this caller from waiting for
    // it.
    const stopped = Promise.withResolvers<never>();
    const listener = signal && addAbortListener(signal, () => stopped.reject(signal.reason));
    const answer = this.#discovery.schemas.declaresConditions(apiVersion, kind);
    return this.#noteIfUnreachable(Promise.race([answer, stopped.promise])).finally(() => listener?.[Symbol.dispose]());
  }

  #noteIfUnreachable<T>(answer: Promise<T>): Promise<T> {
    return answer.catch((error: unknown) => {
      if (error instanceof UnreachableError || error instanceof ConfigError || isStatus(error, 401)) {
        this.#scope.tally?.unreachable.add(this.#connection.cluster);
      }
      throw error;
    });
  }

  /**
   * Turns a 404 into undefined, but only with proof that the object is absent: either the 404 names
   * the object, or fresh discovery shows that its kind is not served. Any other 404 may come from a
   * proxy, or mean that the kind is served at another version.
   */
  async #undefinedIfAbsent<T>(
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
      const served = await this.#noteIfUnreachable(
        this.#discovery.findAnyVersion(groupOf(kind), kind.kind, this.#signalFor(signal)),
      );
      if (!served) return undefined;
      const { cluster } = this.#connection;
      throw new ApiError(
        `Cluster ${cluster} answered 404 for ${kind.apiVersion}, yet serves ${kind.kind} at ${served.apiVersion}.`,
        error,
      );
    }
  }

  async #write<T>(kind: Kind<unknown>, options: WriteOptions, call: ObjectRequest): Promise<T> {
    const { dryRun, fieldValidation = defaultValidation(kind), signal, onWarning } = options;
    const fieldManager = options.fieldManager ?? this.#scope.fieldManager ?? 'outrigger';
    const query = { fieldManager, ...call.query, dryRun: dryRun ? 'All' : undefined, fieldValidation };
    return addModelNames(kind, await this.#send<T>(kind, { ...call, query, signal, onWarning }));
  }

  /**
   * Sends a request as the impersonated account, if there is one, and makes its errors safe to
   * show.
   */
  async #send<T>(kind: Kind<unknown>, call: ObjectRequest): Promise<T> {
    const { as, tally, exactIntegers } = this.#scope;
    if (tally) tally.requests++;
    if (kind.apiVersion === 'v1' && kind.kind === 'Namespace') this.#namespacePaths.add(call.path);
    const headers = { ...call.headers, ...(as && { 'impersonate-user': userNameOf(as) }) };
    const signal = this.#signalFor(call.signal);
    const changesSecret = kind.apiVersion === 'v1' && kind.kind === 'Secret' && call.method !== undefined;
    // Warnings are collected and passed on at the end. That way one that a retry repeats is
    // reported once, and an error thrown by the handler is not mistaken for a failure of the
    // connection.
    const warnings = new Set<string>();
    const onWarning = (text: string): void =>
      void warnings.add(changesSecret ? warningWithoutSecretValues(text) : text);
    try {
      return await this.#noteIfUnreachable(
        this.#connection.json<T>({ ...call, headers, signal, exactIntegers, onWarning }),
      );
    } catch (error) {
      if (!(error instanceof ApiError) || error === signal?.reason) throw error;
      const refusal = withCorrectedReason(error);
      const safe = changesSecret && call.method !== 'DELETE' ? withoutSecretValues(refusal) : refusal;
      throw as ? await withRbacAdvice(safe, this.#describeRefused(as, kind, call, signal)) : safe;
    } finally {
      for (const text of warnings) (call.onWarning ?? this.#scope.onWarning)?.(text);
    }
  }

  #describeRefused(
    account: Account,
    kind: Kind<unknown>,
    { ref, body }: ObjectRequest,
    signal: AbortSignal | undefined,
  ): RefusedRequest {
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

  /**
   * This request is not impersonated, because the account has no rights in a missing namespace.
   * "Missing" is not cached, since the namespace may be created at any moment.
   */
  async #isNamespaceMissing(name: string, signal: AbortSignal | undefined): Promise<boolean> {
    if (this.#presumedNamespaces.has(name)) return false;
    const isMissing = await this.#connection.json({ path: objectPath(Namespace, { name }), signal }).then(
      () => false,
      (error: unknown) => isStatus(error, 404) && error.details?.name === name,
    );
    if (!isMissing) this.#presumedNamespaces.add(name);
    return isMissing;
  }

  /** A signal that aborts when the client's signal or the call's own does. */
  #signalFor(own: AbortSignal | undefined): AbortSignal | undefined {
    const { signal } = this.#scope;
    return signal && own ? AbortSignal.any([signal, own]) : (signal ?? own);
  }
}

function bodyOf(kind: Kind<unknown>, object: object): object {
  return withWireNames(kind, { ...object, apiVersion: kind.apiVersion, kind: kind.kind });
}

/**
 * Writes are strict by default, because a misspelt field must not be dropped silently: a
 * NetworkPolicy without its `from` allows everything. Status and Outrigger's own kinds only warn,
 * because those writes must still succeed during an upgrade, while a CRD is one release behind the
 * functions.
 */
function defaultValidation(kind: Kind<unknown>, subresource?: string): 'Strict' | 'Warn' {
  return subresource === 'status' || groupOf(kind) === 'outrigger.dev' ? 'Warn' : 'Strict';
}

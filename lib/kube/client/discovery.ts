import { isStatus } from '../../api/errors.ts';
import type { Kind } from '../../api/object.ts';
import type { Connection } from './connection.ts';
import { versionPath } from './paths.ts';
import { Schemas } from './schemas.ts';

interface ResourceList {
  resources?: { name: string; kind: string; namespaced: boolean; verbs?: string[] | null }[];
}

interface GroupList {
  groups: { name: string; versions: { groupVersion: string }[] }[];
}

const CACHE_LIFE_MS = 5 * 60_000;

/**
 * Finds out which kinds a cluster serves. It asks for one API group at a time, so that a broken
 * APIService affects only its own group. Only kinds that were found are cached: "not served" always
 * comes from a fresh answer, because callers take it as proof that an object is gone.
 */
export class Discovery {
  readonly schemas: Schemas;
  readonly #connection: Connection;
  readonly #cache = new Map<string, { kinds: Kind[]; expiresAt: number }>();

  constructor(connection: Connection) {
    this.#connection = connection;
    this.schemas = new Schemas(connection);
  }

  async find(apiVersion: string, kind: string, signal?: AbortSignal): Promise<Kind | undefined> {
    const cached = this.#cache.get(apiVersion);
    const known = cached && cached.expiresAt > Date.now() && cached.kinds.find((each) => each.kind === kind);
    if (known) return known;
    try {
      return (await this.#fetchKinds(apiVersion, signal)).find((each) => each.kind === kind);
    } catch (error) {
      // A proxy in front of the server can also answer 404, so the server's list of groups has to
      // confirm it.
      if (isStatus(error, 404) && !(await this.#isListed(apiVersion, signal))) return undefined;
      throw error;
    }
  }

  /** Resolves to undefined only if every version of the group has answered, and none has the kind. */
  async findAnyVersion(group: string, kind: string, signal?: AbortSignal): Promise<Kind | undefined> {
    const versions = group
      ? ((await this.#fetchGroups(signal)).find(({ name }) => name === group)?.versions ?? [])
      : [{ groupVersion: 'v1' }];
    for (const { groupVersion } of versions) {
      const found = (await this.#fetchKinds(groupVersion, signal)).find((each) => each.kind === kind);
      if (found) return found;
    }
    return undefined;
  }

  /** The kinds of a named group at each of its versions, the preferred one first. */
  async listKinds(group: string): Promise<Kind[]> {
    const versions = (await this.#fetchGroups(undefined)).find(({ name }) => name === group)?.versions ?? [];
    return (await Promise.all(versions.map(({ groupVersion }) => this.#fetchKinds(groupVersion, undefined)))).flat();
  }

  async #isListed(apiVersion: string, signal: AbortSignal | undefined): Promise<boolean> {
    const groups = await this.#fetchGroups(signal);
    return groups.some(({ versions }) => versions.some(({ groupVersion }) => groupVersion === apiVersion));
  }

  async #fetchGroups(signal: AbortSignal | undefined): Promise<GroupList['groups']> {
    return (await this.#connection.json<GroupList>({ path: '/apis', signal })).groups;
  }

  async #fetchKinds(apiVersion: string, signal: AbortSignal | undefined): Promise<Kind[]> {
    this.#cache.delete(apiVersion);
    const { resources = [] } = await this.#connection.json<ResourceList>({ path: versionPath(apiVersion), signal });
    // Several resources can share a kind. OpenShift lists `processedtemplates`, which can only be
    // created, before `templates`. So the one that supports the most verbs comes first.
    const kinds = resources
      .filter(({ name }) => !name.includes('/'))
      .sort((a, b) => (b.verbs?.length ?? 0) - (a.verbs?.length ?? 0))
      .map(({ name, kind, namespaced }) => ({ apiVersion, kind, plural: name, namespaced }));
    this.#cache.set(apiVersion, { kinds, expiresAt: Date.now() + CACHE_LIFE_MS });
    return kinds;
  }
}

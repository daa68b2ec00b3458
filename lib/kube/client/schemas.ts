import { ApiError } from '../../api/errors.ts';
import { splitApiVersion } from '../../api/object.ts';
import type { Connection } from './connection.ts';
import { versionPath } from './paths.ts';

interface Schema {
  $ref?: string;
  allOf?: Schema[];
  properties?: Record<string, Schema>;
  'x-kubernetes-group-version-kind'?: { group: string; version: string; kind: string }[];
}

interface OpenApiDocument {
  components?: { schemas?: Record<string, Schema> };
}

interface OpenApiIndex {
  paths?: Record<string, { serverRelativeURL?: string }>;
}

/** The little that is kept of one API version's OpenAPI document, which can take megabytes. */
interface Summary {
  hash: string | undefined;
  /** For each kind, whether its schema has `status.conditions`. */
  declaresConditions: Map<string, boolean>;
  checkedAt: number;
}

const ANSWER_LIFE_MS = 60_000;
/**
 * How long "this kind has no published schema" is cached. It is short because a new CRD's schema
 * appears within seconds, but it still saves a request for each object of such a kind.
 */
const UNKNOWN_LIFE_MS = 1000;

/**
 * Answers questions from a cluster's OpenAPI v3 documents, which any identity may read. An answer
 * is at most a minute old, as long as the cluster serves them. A document is fetched again only
 * when its hash in the index has changed.
 */
export class Schemas {
  readonly #connection: Connection;
  readonly #now: () => number;
  readonly #summaries = new Map<string, Summary>();
  readonly #refreshing = new Map<string, Promise<void>>();

  constructor(connection: Connection, now: () => number = Date.now) {
    this.#connection = connection;
    this.#now = now;
  }

  /**
   * Whether the kind's schema has `status.conditions`, or undefined if no schema is published for
   * it. It takes no signal, because concurrent callers share one fetch and none may abort it for
   * the others.
   */
  async declaresConditions(apiVersion: string, kind: string): Promise<boolean | undefined> {
    const summary = this.#summaries.get(apiVersion);
    const lifeMs = summary?.declaresConditions.has(kind) ? ANSWER_LIFE_MS : UNKNOWN_LIFE_MS;
    if (!summary || this.#now() >= summary.checkedAt + lifeMs) {
      const refreshing =
        this.#refreshing.get(apiVersion) ??
        this.#refresh(apiVersion).finally(() => this.#refreshing.delete(apiVersion));
      this.#refreshing.set(apiVersion, refreshing);
      await refreshing;
    }
    return this.#summaries.get(apiVersion)?.declaresConditions.get(kind);
  }

  async #refresh(apiVersion: string): Promise<void> {
    const path = versionPath(apiVersion);
    let { hash, declaresConditions = new Map() } = this.#summaries.get(apiVersion) ?? {};
    try {
      const entry = (await this.#connection.json<OpenApiIndex>({ path: '/openapi/v3' })).paths?.[path.slice(1)];
      const latest = /[?&]hash=(\w+)/.exec(entry?.serverRelativeURL ?? '')?.[1];
      if (!entry) declaresConditions = new Map();
      else if (!latest || latest !== hash) {
        // If the document has changed again, the server redirects and the request fails. So a
        // document is never cached under the wrong hash.
        const document = await this.#connection.json<OpenApiDocument>({
          path: `/openapi/v3${path}`,
          query: { hash: latest },
        });
        declaresConditions = summarize(document, apiVersion);
      }
      hash = latest;
    } catch (error) {
      // The previous answers stay in use until the next refresh.
      if (!(error instanceof ApiError)) throw error;
    }
    this.#summaries.set(apiVersion, { hash, declaresConditions, checkedAt: this.#now() });
  }
}

function summarize({ components }: OpenApiDocument, apiVersion: string): Map<string, boolean> {
  const schemas = components?.schemas ?? {};
  const { group, version } = splitApiVersion(apiVersion);
  /**
   * A CRD's schema is inline. A built-in kind refers to its parts by `$ref`, wrapped in an `allOf`
   * of one.
   */
  const fieldOf = (schema: Schema | undefined, name: string): Schema | undefined => {
    const reference = (schema?.allOf?.[0] ?? schema)?.$ref?.split('/').at(-1);
    return (reference ? schemas[reference] : schema)?.properties?.[name];
  };
  return new Map(
    Object.values(schemas).flatMap((schema) =>
      (schema['x-kubernetes-group-version-kind'] ?? [])
        .filter((each) => each.group === group && each.version === version)
        .map(({ kind }) => [kind, fieldOf(fieldOf(schema, 'status'), 'conditions') !== undefined] as const),
    ),
  );
}

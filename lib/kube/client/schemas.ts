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

interface Document {
  components?: { schemas?: Record<string, Schema> };
}

interface Index {
  paths?: Record<string, { serverRelativeURL?: string }>;
}

/** What is kept of one API version's document, which itself can take megabytes. */
interface Summary {
  hash: string | undefined;
  /** By kind. */
  declaresConditions: Map<string, boolean>;
  checkedAt: number;
}

const ANSWER_LIFE_MS = 60_000;
/** Short, since a schema follows its CRD within seconds. It spares a request for each object of a kind that has none. */
const UNKNOWN_LIFE_MS = 1000;

/**
 * What a cluster's published schemas say, which any identity may read. An answer is at most a minute old while the
 * cluster shows them. A document is fetched again only when its hash in the index has changed.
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

  /** Callers share a fetch, so none of them can end it. */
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
      const entry = (await this.#connection.json<Index>({ path: '/openapi/v3' })).paths?.[path.slice(1)];
      const latest = /[?&]hash=(\w+)/.exec(entry?.serverRelativeURL ?? '')?.[1];
      if (!entry) declaresConditions = new Map();
      else if (!latest || latest !== hash) {
        // A server that has another version of the document redirects, so none is ever kept under the wrong hash.
        const document = await this.#connection.json<Document>({ path: `/openapi/v3${path}`, query: { hash: latest } });
        declaresConditions = summarize(document, apiVersion);
      }
      hash = latest;
    } catch (error) {
      // What was last known stands, and is checked again later.
      if (!(error instanceof ApiError)) throw error;
    }
    this.#summaries.set(apiVersion, { hash, declaresConditions, checkedAt: this.#now() });
  }
}

function summarize({ components }: Document, apiVersion: string): Map<string, boolean> {
  const schemas = components?.schemas ?? {};
  const { group, version } = splitApiVersion(apiVersion);
  /** A CRD's schema is written out in full. Other kinds refer to their parts, within an `allOf` of one. */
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

// What only the queues need of a key. `Key` itself is part of the public API, in lib/api/key.ts.
import { digest, type Key, keyText } from '../api/key.ts';
import type { Kind } from '../api/object.ts';

/** Only the key's four fields, without the others of the message or object that it came in. */
export function pickKey({ reconciler, cluster, namespace, name }: Key): Key {
  return { reconciler, cluster, namespace, name };
}

/**
 * The FIFO message group of an object, by which SQS has it reconciled by one invocation at a time.
 * It is a hash because a Kubernetes name can be longer than a group id may be.
 */
export function groupIdOf({ cluster, namespace, name }: Key): string {
  return digest(`${cluster}/${namespace}/${name}`);
}

/** What a lookup adds to a key. The key's namespace and name are then those of the related object. */
export interface Related {
  /** Such as `configmaps` or `deployments.apps`. */
  resource: string;
  /** For a watch by selector: the object's labels. A change to them sends a lookup for the old ones too. */
  labels?: Record<string, string> | undefined;
}

/** What a request is about: an object to reconcile or, with `related`, a lookup (see `lookups.ts`). */
export interface RequestKey extends Key {
  related?: Related | undefined;
}

/** The `related.resource` of the lookup that stands for AWS events which could not be matched. */
export const MISSED_EVENTS = 'events.amazonaws.com';

/** The lookup that finds all of a reconciler's objects in a cluster, since any of them may have missed an event. */
export function missedEventsKey(reconciler: string, cluster: string): RequestKey {
  return { reconciler, cluster, namespace: '', name: 'aws-events', related: { resource: MISSED_EVENTS } };
}

/** Requests with the same text can be merged into one. */
export function requestKeyText(key: RequestKey): string {
  return key.related ? `${keyText(key)}/${JSON.stringify(key.related)}` : keyText(key);
}

/**
 * Whether the key has a namespace exactly if its kind does. A cluster-scoped object could otherwise
 * be named by many keys, and so be reconciled by several invocations at once.
 */
export function fitsScope({ namespace }: Key, { namespaced }: Kind<unknown>): boolean {
  return namespaced === (namespace !== '');
}

/** As much of an object's name as fits at the start of another's that must be a DNS subdomain. */
export function namePrefixOf(name: string, limit: number): string {
  const parts = name.slice(0, limit).toLowerCase().split('.');
  const labels = parts.map((part) => part.replace(/[^a-z0-9-]/g, '-').replace(/^-+|-+$/g, ''));
  return labels.filter(Boolean).join('.') || 'object';
}

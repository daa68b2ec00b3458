// What only the queues need of a key. `Key` itself is part of the public API, in lib/api/key.ts.
import { digest, type Key } from '../api/key.ts';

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

import { digest, type Key } from '../api/key.ts';

/** The key alone, without whatever else its carrier holds. */
export function pickKey({ reconciler, cluster, namespace, name }: Key): Key {
  return { reconciler, cluster, namespace, name };
}

/** The FIFO group of an object. It is a hash because a Kubernetes name can be longer than a group id. */
export function groupIdOf({ cluster, namespace, name }: Key): string {
  return digest(`${cluster}/${namespace}/${name}`);
}

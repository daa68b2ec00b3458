// A model of how the API server stores the objects of one custom resource. `store.test.ts` compares
// its responses with those of a real server.
import { isDeepStrictEqual } from 'node:util';
import { ApiError } from '../../../lib/api/errors.ts';

export class ModelStore {
  objects = new Map();
  #version = 0;
  #onChange;

  /** `onChange` is given the object before and after. Stored objects are never changed in place. */
  constructor(onChange = (_before, _after) => {}) {
    this.#onChange = onChange;
  }

  create({ metadata, spec }) {
    const identity = { uid: `uid-${this.#version}`, generation: 1 };
    return this.#put(undefined, { metadata: { ...metadata, ...identity }, spec, status: { observedGeneration: -1 } });
  }

  /** Applies `change` to a copy of the object, and stores the copy if it differs. */
  update(name, change) {
    const before = this.#find(name);
    const after = structuredClone(before);
    change(after);
    if (!after.metadata.finalizers?.length) delete after.metadata.finalizers;
    if (isDeepStrictEqual(before, after)) return before;
    const deleted = after.metadata.deletionTimestamp !== before.metadata.deletionTimestamp;
    if (deleted || !isDeepStrictEqual(before.spec, after.spec)) after.metadata.generation++;
    return this.#put(before, after);
  }

  delete(name, now) {
    this.update(name, ({ metadata }) => {
      metadata.deletionTimestamp ??= new Date(now).toISOString();
    });
  }

  /** Answers a request of `KubeClient`: a list, a read or a JSON patch. */
  serve({ method = 'GET', path, body }, { hasStatusSubresource = true } = {}) {
    const [, name, subresource] =
      /^\/apis\/[^/]+\/[^/]+(?:\/namespaces\/[^/]+)?\/(?!namespaces\/)[^/]+\/([^/]+)(?:\/(.+))?$/.exec(path) ?? [];
    if (!name) return { metadata: {}, items: [...this.objects.values()] };
    if (method === 'GET') return structuredClone(this.#find(name));
    const patched = this.update(name, (object) => {
      const draft = structuredClone(object);
      for (const { path: pointer, value } of JSON.parse(JSON.stringify(body))) {
        const [, first, second] = pointer.split('/');
        if (second) draft[first][second] = value;
        else draft[first] = value;
      }
      if (draft.metadata.resourceVersion !== object.metadata.resourceVersion)
        throw new ApiError('The object has been modified.', { status: 409, reason: 'Conflict' });
      const kept = hasStatusSubresource && { status: object.status };
      Object.assign(object, subresource ? { status: draft.status } : { ...draft, ...kept });
    });
    return structuredClone(patched);
  }

  #find(name) {
    if (this.objects.has(name)) return this.objects.get(name);
    throw new ApiError(`"${name}" not found`, { status: 404, reason: 'NotFound', details: { name } });
  }

  #put(before, object) {
    const { metadata } = object;
    metadata.resourceVersion = String(++this.#version);
    if (metadata.deletionTimestamp && !metadata.finalizers) this.objects.delete(metadata.name);
    else this.objects.set(metadata.name, object);
    this.#onChange(before, this.objects.get(metadata.name));
    return object;
  }
}

import * as z from 'zod';
import { PermanentError } from '../core/errors.ts';
import { API_VERSION, DNS_LABEL, type Draft, splitApiVersion } from '../core/object.ts';
import { bounded, describeIssues } from '../core/text.ts';
import type { Identifier } from './identity.ts';

const text = z.string({
  error: ({ input }) => (input === undefined || input === null ? 'is missing' : 'must be a string; quote it'),
});
const strings = z.record(z.string(), text).nullish();

const manifestSchema = z.looseObject({
  apiVersion: text.max(300).regex(API_VERSION, 'must be like v1 or apps/v1'),
  kind: text.max(63).regex(/^[A-Za-z][A-Za-z0-9-]*$/, 'must be one word, like Deployment'),
  metadata: z.looseObject(
    {
      name: text.max(253).regex(/^(?!\.{1,2}$)[^/%]+$/, 'is not a valid name'),
      namespace: text
        .max(63)
        .refine((name) => name === '' || DNS_LABEL.test(name), 'is not a valid namespace')
        .nullish(),
      labels: strings,
      annotations: strings,
    },
    { error: 'is missing' },
  ),
});

/** Set by the server, and present in anything pasted from `kubectl get`. */
const SERVER_FIELDS = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
];

/** The same for annotations. Applying a stale revision would start a fight with the controller that counts it. */
const SERVER_ANNOTATIONS = [
  'deployment.kubernetes.io/revision',
  'deprecated.daemonset.template.generation',
  'kubectl.kubernetes.io/last-applied-configuration',
];

/** One entry of `spec.manifests`. Its namespace is as written: whether it needs one is for the cluster to say. */
export type Manifest = { index: number; identifier: Identifier } & (
  | { draft: Draft & { apiVersion: string }; error?: undefined }
  | { draft?: undefined; error: PermanentError }
);

export function readManifest(raw: Record<string, unknown>, index: number): Manifest {
  const parsed = manifestSchema.safeParse(raw);
  const identifier = identify(raw);
  if (!parsed.success) {
    const error = new PermanentError(
      'InvalidManifest',
      describeIssues(parsed.error.issues, `spec.manifests[${index}]`),
    );
    return { index, identifier, error };
  }
  const { status: _, metadata, ...body } = parsed.data;
  const annotations = without(metadata.annotations ?? {}, SERVER_ANNOTATIONS);
  return {
    index,
    identifier,
    draft: { ...body, metadata: { ...without(metadata, SERVER_FIELDS), name: metadata.name, annotations } },
  };
}

function without<Value>(fields: Record<string, Value>, names: string[]): Record<string, Value> {
  return Object.fromEntries(Object.entries(fields).filter(([name, value]) => value !== null && !names.includes(name)));
}

/** As much as can be told, even of a broken manifest. */
function identify({ apiVersion, kind, metadata }: Record<string, unknown>): Identifier {
  const word = (value: unknown): string => (typeof value === 'string' ? bounded(value, 300) : '');
  const { namespace, name } = (metadata ?? {}) as Record<string, unknown>;
  return { ...splitApiVersion(word(apiVersion)), kind: word(kind), namespace: word(namespace), name: word(name) };
}
